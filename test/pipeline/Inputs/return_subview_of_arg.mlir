// A function returns a strided window (offset 1, stride 2) of its argument; the caller only reads it.
// expect: 1970

!buf = memref<8xi64>

!view = memref<4xi64, strided<[2], offset: 1>>

func.func private @odd_elements(%base: !buf) -> !view {
  %v = memref.subview %base[1] [4] [2] : !buf to !view
  return %v : !view
}

func.func @run(%seed: i64) -> i64 {
  %a = memref.alloc() : !buf
  func.call @fill(%a, %seed) : (!buf, i64) -> ()
  %v = func.call @odd_elements(%a) : (!buf) -> !view
  %s = func.call @vsum(%v) : (!view) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k6 = arith.constant 6 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k6) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
