// vector.scatter writes to a constant that a call returned.
// expect: 7

func.func private @c() -> tensor<4xi64> {
  %c = arith.constant dense<[1,2,3,4]> : tensor<4xi64>
  return %c : tensor<4xi64>
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %t = call @c() : () -> tensor<4xi64>
  %v = arith.constant dense<7> : vector<2xi64>
  %i = arith.constant dense<[0,2]> : vector<2xi32>
  %m = arith.constant dense<true> : vector<2xi1>
  %w = vector.scatter %t[%c0][%i], %m, %v : tensor<4xi64>, vector<2xi32>, vector<2xi1>, vector<2xi64> -> tensor<4xi64>
  %x = tensor.extract %w[%c0] : tensor<4xi64>
  return %x : i64
}
