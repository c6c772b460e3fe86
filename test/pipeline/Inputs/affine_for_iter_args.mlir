// affine.for carries a buffer and an affine.if replaces it from the third trip on.
// expect: 203184

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %k1 = arith.constant 1 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %r = affine.for %i = 0 to %n iter_args(%x = %a) -> !buf {
    %y = affine.if affine_set<(d0) : (d0 - 2 >= 0)>(%i) -> !buf {
      %t = memref.alloc() : !buf
      func.call @add(%x, %a, %t) : (!buf, !buf, !buf) -> ()
      affine.yield %t : !buf
    } else {
      affine.yield %x : !buf
    }
    affine.yield %y : !buf
  }
  %out = func.call @sum(%r) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c2) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c5) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
