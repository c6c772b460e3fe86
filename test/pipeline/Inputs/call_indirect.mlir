// Buffers are passed to and returned from a function chosen at run time.
// expect: 567845

!buf = memref<8xi64>

func.func private @twice(%x: !buf) -> !buf {
  %y = memref.alloc() : !buf
  func.call @add(%x, %x, %y) : (!buf, !buf, !buf) -> ()
  return %y : !buf
}

func.func private @reset(%x: !buf) -> !buf {
  %k40 = arith.constant 40 : i64
  %y = memref.alloc() : !buf
  func.call @fill(%y, %k40) : (!buf, i64) -> ()
  return %y : !buf
}

func.func @run(%first: i1) -> i64 {
  %k2 = arith.constant 2 : i64
  %f = func.constant @twice : (!buf) -> !buf
  %g = func.constant @reset : (!buf) -> !buf
  %callee = arith.select %first, %f, %g : (!buf) -> !buf
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k2) : (!buf, i64) -> ()
  %r = func.call_indirect %callee(%a) : (!buf) -> !buf
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%a) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %r0 = func.call @run(%false) : (i1) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%true) : (i1) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
