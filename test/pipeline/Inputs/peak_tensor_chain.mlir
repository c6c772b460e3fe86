// Twelve elementwise layers with no calls at all; only two buffers are needed at any time.
// expect: 135168
// peak: 256

!ten = tensor<8xi64>

func.func @run(%seed: i64) -> i64 {
  %c5 = arith.constant 5 : index
  %t0 = tensor.splat %seed : !ten
  %t1_init = tensor.empty() : !ten
  %t1 = linalg.add ins(%t0, %t0 : !ten, !ten) outs(%t1_init : !ten) -> !ten
  %t2_init = tensor.empty() : !ten
  %t2 = linalg.add ins(%t1, %t1 : !ten, !ten) outs(%t2_init : !ten) -> !ten
  %t3_init = tensor.empty() : !ten
  %t3 = linalg.add ins(%t2, %t2 : !ten, !ten) outs(%t3_init : !ten) -> !ten
  %t4_init = tensor.empty() : !ten
  %t4 = linalg.add ins(%t3, %t3 : !ten, !ten) outs(%t4_init : !ten) -> !ten
  %t5_init = tensor.empty() : !ten
  %t5 = linalg.add ins(%t4, %t4 : !ten, !ten) outs(%t5_init : !ten) -> !ten
  %t6_init = tensor.empty() : !ten
  %t6 = linalg.add ins(%t5, %t5 : !ten, !ten) outs(%t6_init : !ten) -> !ten
  %t7_init = tensor.empty() : !ten
  %t7 = linalg.add ins(%t6, %t6 : !ten, !ten) outs(%t7_init : !ten) -> !ten
  %t8_init = tensor.empty() : !ten
  %t8 = linalg.add ins(%t7, %t7 : !ten, !ten) outs(%t8_init : !ten) -> !ten
  %t9_init = tensor.empty() : !ten
  %t9 = linalg.add ins(%t8, %t8 : !ten, !ten) outs(%t9_init : !ten) -> !ten
  %t10_init = tensor.empty() : !ten
  %t10 = linalg.add ins(%t9, %t9 : !ten, !ten) outs(%t10_init : !ten) -> !ten
  %t11_init = tensor.empty() : !ten
  %t11 = linalg.add ins(%t10, %t10 : !ten, !ten) outs(%t11_init : !ten) -> !ten
  %t12_init = tensor.empty() : !ten
  %t12 = linalg.add ins(%t11, %t11 : !ten, !ten) outs(%t12_init : !ten) -> !ten
  %s = tensor.extract %t12[%c5] : !ten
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
