// A dynamically sized tensor grows by one element per trip.
// expect: 5241

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k5 = arith.constant 5 : i64
  %first = tensor.splat %k5[%c1] : tensor<?xi64>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %first) -> tensor<?xi64> {
    %len = tensor.dim %x, %c0 : tensor<?xi64>
    %more = arith.addi %len, %c1 : index
    %room = tensor.empty(%more) : tensor<?xi64>
    %kept = tensor.insert_slice %x into %room[0] [%len] [1] : tensor<?xi64> into tensor<?xi64>
    %j = arith.index_cast %i : index to i64
    %y = tensor.insert %j into %kept[%len] : tensor<?xi64>
    scf.yield %y : tensor<?xi64>
  }
  %s = func.call @dtsum(%r) : (tensor<?xi64>) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c9) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
