// A function returns one fresh buffer as both of its results.
// expect: 212352

!buf = memref<8xi64>

func.func private @pair(%seed: i64) -> (!buf, !buf) {
  %a = memref.alloc() : !buf
  func.call @fill(%a, %seed) : (!buf, i64) -> ()
  return %a, %a : !buf, !buf
}

func.func @run(%seed: i64) -> i64 {
  %r:2 = func.call @pair(%seed) : (i64) -> (!buf, !buf)
  %sum_a = func.call @sum(%r#0) : (!buf) -> i64
  %sum_b = func.call @sum(%r#1) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k4 = arith.constant 4 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k4) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
