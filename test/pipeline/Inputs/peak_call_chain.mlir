// Twelve layers, each a call returning a fresh tensor; only two buffers are needed at any time.
// expect: 886066
// peak: 256

!ten = tensor<8xi64>

func.func private @layer(%x: !ten) -> !ten {
  %y_init = tensor.empty() : !ten
  %y = linalg.add ins(%x, %x : !ten, !ten) outs(%y_init : !ten) -> !ten
  return %y : !ten
}

func.func @run(%seed: i64) -> i64 {
  %t0 = func.call @iota(%seed) : (i64) -> !ten
  %t1 = func.call @layer(%t0) : (!ten) -> !ten
  %t2 = func.call @layer(%t1) : (!ten) -> !ten
  %t3 = func.call @layer(%t2) : (!ten) -> !ten
  %t4 = func.call @layer(%t3) : (!ten) -> !ten
  %t5 = func.call @layer(%t4) : (!ten) -> !ten
  %t6 = func.call @layer(%t5) : (!ten) -> !ten
  %t7 = func.call @layer(%t6) : (!ten) -> !ten
  %t8 = func.call @layer(%t7) : (!ten) -> !ten
  %t9 = func.call @layer(%t8) : (!ten) -> !ten
  %t10 = func.call @layer(%t9) : (!ten) -> !ten
  %t11 = func.call @layer(%t10) : (!ten) -> !ten
  %t12 = func.call @layer(%t11) : (!ten) -> !ten
  %s = func.call @tsum(%t12) : (!ten) -> i64
  return %s : i64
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
