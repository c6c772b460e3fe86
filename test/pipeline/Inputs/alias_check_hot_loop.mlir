// A short buffer-rotating loop inside an outer loop, so any run-time alias check after it is paid on every outer trip.
// expect: 152624

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%h = %k1) -> i64 {
    %seed = arith.index_cast %i : index to i64
    %a = memref.alloc() : !buf
    func.call @fill(%a, %seed) : (!buf, i64) -> ()
    %b = memref.alloc() : !buf
    func.call @fill(%b, %k2) : (!buf, i64) -> ()
    %r:2 = scf.for %j = %c0 to %c2 step %c1 iter_args(%x = %a, %y = %b) -> (!buf, !buf) {
      %z = memref.alloc() : !buf
      func.call @add(%x, %y, %z) : (!buf, !buf, !buf) -> ()
      scf.yield %y, %z : !buf, !buf
    }
    %s = func.call @sum(%r#0) : (!buf) -> i64
    %t = func.call @sum(%r#1) : (!buf) -> i64
    %h1 = func.call @mix(%h, %s) : (i64, i64) -> i64
    %h2 = func.call @mix(%h1, %t) : (i64, i64) -> i64
    scf.yield %h2 : i64
  }
  return %total : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c100 = arith.constant 100 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c100) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
