// One tensor is passed for two arguments that the callee writes.
// expect: 29

!t = tensor<4xi64>
func.func private @f(%a: !t, %b: !t) -> i64 {
  %c0 = arith.constant 0 : index
  %k20 = arith.constant 20 : i64
  %k9 = arith.constant 9 : i64
  %w = tensor.insert %k9 into %a[%c0] : !t
  %v = tensor.insert %k20 into %b[%c0] : !t
  %x = tensor.extract %w[%c0] : !t
  %y = tensor.extract %v[%c0] : !t
  %s = arith.addi %x, %y : i64
  return %s : i64
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %k20 = arith.constant 20 : i64
  %k9 = arith.constant 9 : i64
  %e = tensor.empty() : !t
  %r = call @f(%e, %e) : (!t, !t) -> i64
  return %r : i64
}
