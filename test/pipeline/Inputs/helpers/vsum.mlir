// Returns the sum of (i + 1) * b[i].
func.func private @vsum(%b: !view) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %n = memref.dim %b, %c0 : !view
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %k0) -> i64 {
    %v = memref.load %b[%i] : !view
    %j = arith.index_cast %i : index to i64
    %w = arith.addi %j, %k1 : i64
    %p = arith.muli %v, %w : i64
    %t = arith.addi %acc, %p : i64
    scf.yield %t : i64
  }
  return %r : i64
}
