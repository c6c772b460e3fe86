// A callee updates its argument many times and returns it; the caller then refills the argument.
// expect: 107

func.func private @f(%t0: tensor<4xi64>, %v: i64) -> tensor<4xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %k1 = arith.constant 1 : i64
  %k100 = arith.constant 100 : i64
  %k7 = arith.constant 7 : i64
  %t1 = tensor.insert %v into %t0[%c0] : tensor<4xi64>
  %t2 = tensor.insert %v into %t1[%c1] : tensor<4xi64>
  %t3 = tensor.insert %v into %t2[%c2] : tensor<4xi64>
  %t4 = tensor.insert %v into %t3[%c3] : tensor<4xi64>
  %t5 = tensor.insert %v into %t4[%c0] : tensor<4xi64>
  %t6 = tensor.insert %v into %t5[%c1] : tensor<4xi64>
  %t7 = tensor.insert %v into %t6[%c2] : tensor<4xi64>
  %t8 = tensor.insert %v into %t7[%c3] : tensor<4xi64>
  %t9 = tensor.insert %v into %t8[%c0] : tensor<4xi64>
  %t10 = tensor.insert %v into %t9[%c1] : tensor<4xi64>
  %t11 = tensor.insert %v into %t10[%c2] : tensor<4xi64>
  %t12 = tensor.insert %v into %t11[%c3] : tensor<4xi64>
  %t13 = tensor.insert %v into %t12[%c0] : tensor<4xi64>
  %t14 = tensor.insert %v into %t13[%c1] : tensor<4xi64>
  return %t14 : tensor<4xi64>
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %k1 = arith.constant 1 : i64
  %k100 = arith.constant 100 : i64
  %k7 = arith.constant 7 : i64
  %t = tensor.from_elements %k1, %k1, %k1, %k1 : tensor<4xi64>
  %r = call @f(%t, %k7) : (tensor<4xi64>, i64) -> tensor<4xi64>
  %u = linalg.fill ins(%k100 : i64) outs(%t : tensor<4xi64>) -> tensor<4xi64>
  %a = tensor.extract %r[%c0] : tensor<4xi64>
  %b = tensor.extract %u[%c0] : tensor<4xi64>
  %s = arith.addi %a, %b : i64
  return %s : i64
}
