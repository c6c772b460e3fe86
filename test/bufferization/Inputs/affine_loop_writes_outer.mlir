// Each trip of an affine.for writes to a tensor from outside it.
// expect: 15

!t = tensor<4xi64>
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %k3 = arith.constant 3 : i64
  %k4 = arith.constant 4 : i64
  %e = tensor.from_elements %k1, %k2, %k3, %k4 : !t
  %r = affine.for %i = 0 to 4 iter_args(%s = %k0) -> i64 {
    %x = tensor.extract %e[%c0] : !t
    %y = arith.addi %x, %k1 : i64
    %w = tensor.insert %y into %e[%c0] : !t
    %z = tensor.extract %w[%i] : !t
    %n = arith.addi %z, %s : i64
    %n2 = arith.addi %n, %x : i64
    affine.yield %n2 : i64
  }
  return %r : i64
}
