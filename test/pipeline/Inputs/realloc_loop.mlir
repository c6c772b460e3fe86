// A growable vector: memref.realloc doubles the carried buffer whenever it is full.
// expect: 431149

!dyn = memref<?xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %k1 = arith.constant 1 : i64
  %a = memref.alloc(%c2) : !dyn
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %a) -> !dyn {
    %cap = memref.dim %v, %c0 : !dyn
    %full = arith.cmpi eq, %i, %cap : index
    %w = scf.if %full -> !dyn {
      %bigger = arith.muli %cap, %c2 : index
      %g = memref.realloc %v(%bigger) : !dyn to !dyn
      scf.yield %g : !dyn
    } else {
      scf.yield %v : !dyn
    }
    %j = arith.index_cast %i : index to i64
    memref.store %j, %w[%i] : !dyn
    scf.yield %w : !dyn
  }
  %s = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %k1) -> i64 {
    %e = memref.load %r[%i] : !dyn
    %t = func.call @mix(%acc, %e) : (i64, i64) -> i64
    scf.yield %t : i64
  }
  return %s : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c40 = arith.constant 40 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c2) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c3) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%c40) : (index) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
