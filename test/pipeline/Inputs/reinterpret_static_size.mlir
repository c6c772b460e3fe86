// A reinterpret_cast has a static size and a dynamic type, and a later size comes from it.
// expect: 3

func.func private @f(%m: memref<64xi64>, %s: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %v = memref.reinterpret_cast %m to offset: [0], sizes: [64], strides: [%s] : memref<64xi64> to memref<?xi64, strided<[?]>>
  %n = memref.dim %v, %c0 : memref<?xi64, strided<[?]>>
  %a = memref.alloc(%n) : memref<?xi64>
  %b = memref.alloc(%n) : memref<?xi64>
  linalg.fill ins(%k1 : i64) outs(%a : memref<?xi64>)
  linalg.fill ins(%k2 : i64) outs(%b : memref<?xi64>)
  %x = memref.load %a[%c8] : memref<?xi64>
  %y = memref.load %b[%c8] : memref<?xi64>
  %r = arith.addi %x, %y : i64
  return %r : i64
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %m = memref.alloca() : memref<64xi64>
  %r = call @f(%m, %c1) : (memref<64xi64>, index) -> i64
  return %r : i64
}
