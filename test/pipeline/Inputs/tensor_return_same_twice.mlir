// A tensor function returns one computed value as both results, as happens after common subexpression elimination.
// expect: 429312

!ten = tensor<8xi64>

func.func private @two_outputs(%x: !ten) -> (!ten, !ten) {
  %y_init = tensor.empty() : !ten
  %y = linalg.add ins(%x, %x : !ten, !ten) outs(%y_init : !ten) -> !ten
  return %y, %y : !ten, !ten
}

func.func @run(%seed: i64) -> i64 {
  %a = func.call @iota(%seed) : (i64) -> !ten
  %r:2 = func.call @two_outputs(%a) : (!ten) -> (!ten, !ten)
  %s = func.call @tsum(%r#0) : (!ten) -> i64
  %t = func.call @tsum(%r#1) : (!ten) -> i64
  %out = func.call @mix(%s, %t) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k6 = arith.constant 6 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k6) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
