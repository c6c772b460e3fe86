// Each affine.parallel iteration has a private temporary, which must not become shared.
// expect: 431136

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %res = memref.alloc() : !buf
  affine.parallel (%i) = (0) to (8) {
    %j = arith.index_cast %i : index to i64
    %start = arith.addi %seed, %j : i64
    %t = memref.alloc() : !buf
    func.call @fill(%t, %start) : (!buf, i64) -> ()
    %s = func.call @sum(%t) : (!buf) -> i64
    affine.store %s, %res[%i] : !buf
  }
  %out = func.call @sum(%res) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k3 = arith.constant 3 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k3) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
