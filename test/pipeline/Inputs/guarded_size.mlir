// A size is tested before it is allocated, and is too large for the branch not taken.
// expect: 2

func.func @f(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c10000000 = arith.constant 10000000 : index
  %c1024 = arith.constant 1024 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %small = arith.cmpi ult, %n, %c1024 : index
  %r = scf.if %small -> i64 {
    %a = memref.alloc(%n, %n) : memref<?x?xi64>
    linalg.fill ins(%k1 : i64) outs(%a : memref<?x?xi64>)
    %x = memref.load %a[%c0, %c0] : memref<?x?xi64>
    scf.yield %x : i64
  } else {
    %a = memref.alloc() : memref<8xi64>
    linalg.fill ins(%k2 : i64) outs(%a : memref<8xi64>)
    %x = memref.load %a[%c0] : memref<8xi64>
    scf.yield %x : i64
  }
  return %r : i64
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c10000000 = arith.constant 10000000 : index
  %c1024 = arith.constant 1024 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %r = call @f(%c10000000) : (index) -> i64
  return %r : i64
}
