// memref.generic_atomic_rmw, an upstream op with a region and a result, updates an ordinary temporary.
// expect: 7870

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : !buf
  func.call @fill(%a, %seed) : (!buf, i64) -> ()
  %old = memref.generic_atomic_rmw %a[%c0] : !buf {
  ^bb0(%v: i64):
    %sq = arith.muli %v, %v : i64
    memref.atomic_yield %sq : i64
  }
  %out = func.call @sum(%a) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k2 = arith.constant 2 : i64
  %k5 = arith.constant 5 : i64
  %r0 = func.call @run(%k2) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k5) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
