// The plainest case: a temporary is passed to a call whose scalar result is returned.
// expect: 6564

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %a = memref.alloc() : !buf
  func.call @fill(%a, %seed) : (!buf, i64) -> ()
  %out = func.call @sum(%a) : (!buf) -> i64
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
