// Returns the tensor [seed, seed + 1, ...].
func.func private @iota(%seed: i64) -> !ten {
  %t = tensor.generate {
  ^bb0(%i: index):
    %j = arith.index_cast %i : index to i64
    %v = arith.addi %seed, %j : i64
    tensor.yield %v : i64
  } : !ten
  return %t : !ten
}
