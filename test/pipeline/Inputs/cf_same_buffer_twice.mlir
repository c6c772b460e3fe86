// One edge passes the same buffer for both block arguments, the other passes two different ones; a write shows whether they still alias.
// expect: 312660

!buf = memref<8xi64>

func.func @run(%same: i1) -> i64 {
  %k1 = arith.constant 1 : i64
  %k5 = arith.constant 5 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %b = memref.alloc() : !buf
  func.call @fill(%b, %k5) : (!buf, i64) -> ()
  cf.cond_br %same, ^use(%a, %a : !buf, !buf), ^use(%a, %b : !buf, !buf)
^use(%x: !buf, %y: !buf):
  func.call @bump(%x) : (!buf) -> ()
  %sum_a = func.call @sum(%x) : (!buf) -> i64
  %sum_b = func.call @sum(%y) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %r0 = func.call @run(%false) : (i1) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%true) : (i1) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
