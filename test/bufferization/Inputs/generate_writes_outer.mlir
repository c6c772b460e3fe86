// The body of a tensor.generate writes to a tensor from outside it.
// expect: 2

!t = tensor<4xi64>
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %k3 = arith.constant 3 : i64
  %k4 = arith.constant 4 : i64
  %e = tensor.from_elements %k1, %k2, %k3, %k4 : !t
  %g = tensor.generate {
  ^bb(%i: index):
    %x = tensor.extract %e[%c0] : !t
    %y = arith.addi %x, %k1 : i64
    %w = tensor.insert %y into %e[%c0] : !t
    %z = tensor.extract %w[%c0] : !t
    tensor.yield %z : i64
  } : !t
  %x = tensor.extract %g[%c3] : !t
  return %x : i64
}
