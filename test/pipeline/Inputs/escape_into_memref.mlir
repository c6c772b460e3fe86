// A list of buffers: one loop stores fresh buffers into a memref of memrefs and a second loop reads them back.
// expect: 139281
// may-refuse

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %list = memref.alloc(%n) : memref<?x!buf>
  scf.for %i = %c0 to %n step %c1 {
    %j = arith.index_cast %i : index to i64
    %item = memref.alloc() : !buf
    func.call @fill(%item, %j) : (!buf, i64) -> ()
    memref.store %item, %list[%i] : memref<?x!buf>
  }
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %k1) -> i64 {
    %item = memref.load %list[%i] : memref<?x!buf>
    %s = func.call @sum(%item) : (!buf) -> i64
    %t = func.call @mix(%acc, %s) : (i64, i64) -> i64
    scf.yield %t : i64
  }
  return %r : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c4) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
