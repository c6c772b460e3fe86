// Tensor-level two-term recurrence whose yields are not equivalent to the iter_args.
// expect: 209183

!ten = tensor<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %a = func.call @iota(%k1) : (i64) -> !ten
  %b = func.call @iota(%k2) : (i64) -> !ten
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (!ten, !ten) {
    %z_init = tensor.empty() : !ten
    %z = linalg.add ins(%x, %y : !ten, !ten) outs(%z_init : !ten) -> !ten
    scf.yield %y, %z : !ten, !ten
  }
  %s = func.call @tsum(%r#0) : (!ten) -> i64
  %t = func.call @tsum(%r#1) : (!ten) -> i64
  %out = func.call @mix(%s, %t) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c10) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
