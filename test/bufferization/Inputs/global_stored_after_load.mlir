// A global is stored to while what was loaded from it is still needed.
// expect: 1

ml_program.global private mutable @g(dense<1> : tensor<4xi64>) : tensor<4xi64>
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %k20 = arith.constant 20 : i64
  %t = ml_program.global_load @g : tensor<4xi64>
  %w = tensor.insert %k20 into %t[%c0] : tensor<4xi64>
  ml_program.global_store @g = %w : tensor<4xi64>
  %x = tensor.extract %t[%c0] : tensor<4xi64>
  return %x : i64
}
