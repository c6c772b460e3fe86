// b[i] = seed + i
func.func private @fill(%b: !buf, %seed: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %b, %c0 : !buf
  scf.for %i = %c0 to %n step %c1 {
    %j = arith.index_cast %i : index to i64
    %v = arith.addi %seed, %j : i64
    memref.store %v, %b[%i] : !buf
  }
  return
}
