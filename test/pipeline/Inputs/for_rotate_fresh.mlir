// Two-term recurrence: each trip drops the oldest buffer, shifts the other and yields a fresh one.
// expect: 351028

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %b = memref.alloc() : !buf
  func.call @fill(%b, %k2) : (!buf, i64) -> ()
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (!buf, !buf) {
    %z = memref.alloc() : !buf
    func.call @add(%x, %y, %z) : (!buf, !buf, !buf) -> ()
    scf.yield %y, %z : !buf, !buf
  }
  %sum_a = func.call @sum(%r#0) : (!buf) -> i64
  %sum_b = func.call @sum(%r#1) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c20 = arith.constant 20 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c2) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%c20) : (index) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
