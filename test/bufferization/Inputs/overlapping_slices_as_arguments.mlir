// Overlapping slices are passed for two arguments that the callee writes.
// expect: 29

!t = tensor<4xi64>
func.func private @f(%a: !t, %b: !t) -> i64 {
  %c0 = arith.constant 0 : index
  %k1 = arith.constant 1 : i64
  %k20 = arith.constant 20 : i64
  %k9 = arith.constant 9 : i64
  %w = linalg.fill ins(%k9 : i64) outs(%a : !t) -> !t
  %v = linalg.fill ins(%k20 : i64) outs(%b : !t) -> !t
  %x = tensor.extract %w[%c0] : !t
  %y = tensor.extract %v[%c0] : !t
  %s = arith.addi %x, %y : i64
  return %s : i64
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %k1 = arith.constant 1 : i64
  %k20 = arith.constant 20 : i64
  %k9 = arith.constant 9 : i64
  %e = tensor.from_elements %k1, %k1, %k1, %k1 : !t
  %r = call @f(%e, %e) : (!t, !t) -> i64
  return %r : i64
}
