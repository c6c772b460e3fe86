// b[0] += 100
func.func private @bump(%b: !buf) {
  %c0 = arith.constant 0 : index
  %k100 = arith.constant 100 : i64
  %v = memref.load %b[%c0] : !buf
  %w = arith.addi %v, %k100 : i64
  memref.store %w, %b[%c0] : !buf
  return
}
