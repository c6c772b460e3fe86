// cf.switch sends different buffers to the same block, and one case allocates on the way.
// expect: 536226

!buf = memref<8xi64>

func.func @run(%which: i64) -> i64 {
  %k1 = arith.constant 1 : i64
  %k8 = arith.constant 8 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %b = memref.alloc() : !buf
  func.call @fill(%b, %k8) : (!buf, i64) -> ()
  cf.switch %which : i64, [
    default: ^exit(%a : !buf),
    0: ^exit(%a : !buf),
    1: ^exit(%b : !buf),
    2: ^both
  ]
^both:
  %t = memref.alloc() : !buf
  func.call @add(%a, %b, %t) : (!buf, !buf, !buf) -> ()
  cf.br ^exit(%t : !buf)
^exit(%r: !buf):
  %out = func.call @sum(%r) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %k9 = arith.constant 9 : i64
  %r0 = func.call @run(%k0) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k1) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%k2) : (i64) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%k9) : (i64) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
