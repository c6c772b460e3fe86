// A function updates its argument in place and returns it; the caller only reads afterwards, so a copy is harmless but wasteful.
// expect: 312448

!buf = memref<8xi64>

func.func private @touch(%in: !buf) -> !buf {
  func.call @bump(%in) : (!buf) -> ()
  return %in : !buf
}

func.func @run(%seed: i64) -> i64 {
  %a = memref.alloc() : !buf
  func.call @fill(%a, %seed) : (!buf, i64) -> ()
  %r = func.call @touch(%a) : (!buf) -> !buf
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%a) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k2) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
