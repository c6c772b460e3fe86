// Only views of two allocations are used after the entry block, and one path returns early without reading either.
// expect: 135142

!buf = memref<8xi64>

!view = memref<4xi64, strided<[1], offset: 2>>

func.func @run(%bail: i1, %first: i1) -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k50 = arith.constant 50 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %b = memref.alloc() : !buf
  func.call @fill(%b, %k50) : (!buf, i64) -> ()
  %va = memref.subview %a[2] [4] [1] : !buf to !view
  %vb = memref.subview %b[2] [4] [1] : !buf to !view
  cf.cond_br %bail, ^early, ^choose
^early:
  return %k0 : i64
^choose:
  cf.cond_br %first, ^read(%va : !view), ^read(%vb : !view)
^read(%v: !view):
  %s = func.call @vsum(%v) : (!view) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %r0 = func.call @run(%false, %false) : (i1, i1) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%false, %true) : (i1, i1) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%true, %false) : (i1, i1) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%true, %true) : (i1, i1) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
