// A loop calls a function that updates one element of a tensor in place and returns it; one buffer and no copies are needed.
// expect: 202822

!ten = tensor<8xi64>

func.func private @count(%t: !ten, %i: index) -> !ten {
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i64
  %at = arith.remui %i, %c8 : index
  %v = tensor.extract %t[%at] : !ten
  %w = arith.addi %v, %k1 : i64
  %u = tensor.insert %w into %t[%at] : !ten
  return %u : !ten
}

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %a = func.call @iota(%k1) : (i64) -> !ten
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> !ten {
    %y = func.call @count(%x, %i) : (!ten, index) -> !ten
    scf.yield %y : !ten
  }
  %s = func.call @tsum(%r) : (!ten) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c50 = arith.constant 50 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c50) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
