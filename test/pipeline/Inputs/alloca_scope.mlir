// memref.alloca_scope holds a stack buffer and a heap temporary, and yields a scalar.
// expect: 13344

!buf = memref<8xi64>

func.func @run(%seed: i64) -> i64 {
  %r = memref.alloca_scope -> i64 {
    %stack = memref.alloca() : !buf
    func.call @fill(%stack, %seed) : (!buf, i64) -> ()
    %heap = memref.alloc() : !buf
    func.call @add(%stack, %stack, %heap) : (!buf, !buf, !buf) -> ()
    %s = func.call @sum(%heap) : (!buf) -> i64
    memref.alloca_scope.return %s : i64
  }
  return %r : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k5 = arith.constant 5 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k5) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
