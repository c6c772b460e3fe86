// A buffer is stored into a stack cell and read back through it, with no calls involved; freeing after the last SSA use is too early.
// expect: 323

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %c3 = arith.constant 3 : index
  %k9 = arith.constant 9 : i64
  %cell = memref.alloca() : memref<!buf>
  %a = memref.alloc() : !buf
  linalg.fill ins(%seed : i64) outs(%a : !buf)
  memref.store %a, %cell[] : memref<!buf>
  %again = memref.load %cell[] : memref<!buf>
  %v = memref.load %again[%c3] : !buf
  %out = arith.addi %v, %k9 : i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k4 = arith.constant 4 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k4) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
