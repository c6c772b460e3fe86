// The same within a loop, with a size that is loaded from memory.
// expect: 1

func.func @f(%m: memref<index>, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c1000000000000000 = arith.constant 1000000000000000 : index
  %c1024 = arith.constant 1024 : index
  %c2 = arith.constant 2 : index
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %size = memref.load %m[] : memref<index>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %k0) -> i64 {
    %ok = arith.cmpi ult, %size, %c1024 : index
    %q = scf.if %ok -> i64 {
      %a = memref.alloc(%size) : memref<?xi64>
      memref.store %k2, %a[%c0] : memref<?xi64>
      %v = memref.load %a[%c0] : memref<?xi64>
      scf.yield %v : i64
    } else { scf.yield %k1 : i64 }
    scf.yield %q : i64
  }
  return %r : i64
}
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c1000000000000000 = arith.constant 1000000000000000 : index
  %c1024 = arith.constant 1024 : index
  %c2 = arith.constant 2 : index
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %m = memref.alloca() : memref<index>
  memref.store %c1000000000000000, %m[] : memref<index>
  %r = call @f(%m, %c2) : (memref<index>, index) -> i64
  return %r : i64
}
