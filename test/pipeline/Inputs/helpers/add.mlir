// out[i] = x[i] + y[i]
func.func private @add(%x: !buf, %y: !buf, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %a = memref.load %x[%i] : !buf
    %b = memref.load %y[%i] : !buf
    %v = arith.addi %a, %b : i64
    memref.store %v, %out[%i] : !buf
  }
  return
}
