// Temporaries at every level of a four-deep loop nest, each read by the level below.
// expect: 139341

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%h0 = %k1) -> i64 {
    %si = arith.index_cast %i : index to i64
    %a = memref.alloc() : !buf
    func.call @fill(%a, %si) : (!buf, i64) -> ()
    %r1 = scf.for %j = %c0 to %n step %c1 iter_args(%h1 = %h0) -> i64 {
      %b = memref.alloc() : !buf
      func.call @add(%a, %a, %b) : (!buf, !buf, !buf) -> ()
      %r2 = scf.for %k = %c0 to %n step %c1 iter_args(%h2 = %h1) -> i64 {
        %c = memref.alloc() : !buf
        func.call @add(%b, %a, %c) : (!buf, !buf, !buf) -> ()
        %r3 = scf.for %l = %c0 to %n step %c1 iter_args(%h3 = %h2) -> i64 {
          %sl = arith.index_cast %l : index to i64
          %d = memref.alloc() : !buf
          func.call @fill(%d, %sl) : (!buf, i64) -> ()
          %e = memref.alloc() : !buf
          func.call @add(%c, %d, %e) : (!buf, !buf, !buf) -> ()
          %s = func.call @sum(%e) : (!buf) -> i64
          %h = func.call @mix(%h3, %s) : (i64, i64) -> i64
          scf.yield %h : i64
        }
        scf.yield %r3 : i64
      }
      scf.yield %r2 : i64
    }
    scf.yield %r1 : i64
  }
  return %r0 : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c3) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
