// A slice with a run-time offset is passed to a function, which must see the right elements whatever boundary layout is chosen.
// expect: 14304

!ten = tensor<8xi64>

func.func @run(%offset: index) -> i64 {
  %c3 = arith.constant 3 : index
  %k1 = arith.constant 1 : i64
  %a = func.call @iota(%k1) : (i64) -> !ten
  %v = tensor.extract_slice %a[%offset] [%c3] [1] : !ten to tensor<?xi64>
  %s = func.call @dtsum(%v) : (tensor<?xi64>) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c2) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c5) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
