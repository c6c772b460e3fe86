// One buffer already has its memref.dealloc and another has none.
// expect: 13200

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %scratch = memref.alloc() : !buf
  func.call @fill(%scratch, %seed) : (!buf, i64) -> ()
  %r = memref.alloc() : !buf
  func.call @add(%scratch, %scratch, %r) : (!buf, !buf, !buf) -> ()
  memref.dealloc %scratch : !buf
  %out = func.call @sum(%r) : (!buf) -> i64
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
