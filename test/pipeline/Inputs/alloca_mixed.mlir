// A loop-carried buffer starts on the stack or on the heap and is replaced by heap buffers.
// expect: 814020

!buf = memref<8xi64>

func.func @run(%small: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %k7 = arith.constant 7 : i64
  %stack = memref.alloca() : !buf
  func.call @fill(%stack, %k1) : (!buf, i64) -> ()
  %first = scf.if %small -> !buf {
    scf.yield %stack : !buf
  } else {
    %heap = memref.alloc() : !buf
    func.call @fill(%heap, %k7) : (!buf, i64) -> ()
    scf.yield %heap : !buf
  }
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %first) -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%x, %x, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  }
  %out = func.call @sum(%r) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %k0 = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %r0 = func.call @run(%false, %c0) : (i1, index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%true, %c0) : (i1, index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%false, %c3) : (i1, index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%true, %c3) : (i1, index) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
