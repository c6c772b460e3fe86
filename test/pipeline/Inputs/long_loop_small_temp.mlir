// A small temporary in a loop of 20000 trips; turning it into an unscoped stack allocation overflows the stack.
// expect: 990501

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %k1 = arith.constant 1 : i64
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %k1) -> i64 {
    %j = arith.index_cast %i : index to i64
    %t = memref.alloc() : memref<100xi64>
    linalg.fill ins(%j : i64) outs(%t : memref<100xi64>)
    %at = arith.remui %i, %c100 : index
    %v = memref.load %t[%at] : memref<100xi64>
    %h = func.call @mix(%acc, %v) : (i64, i64) -> i64
    scf.yield %h : i64
  }
  return %r : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c20000 = arith.constant 20000 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c20000) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
