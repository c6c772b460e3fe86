// arith.select picks between two fresh buffers and then between that and an argument; the winner is returned.
// expect: 831846

!buf = memref<8xi64>

func.func private @pick(%in: !buf, %p: i1, %q: i1) -> !buf {
  %k1 = arith.constant 1 : i64
  %k9 = arith.constant 9 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %b = memref.alloc() : !buf
  func.call @fill(%b, %k9) : (!buf, i64) -> ()
  %x = arith.select %p, %a, %b : !buf
  %y = arith.select %q, %x, %in : !buf
  return %y : !buf
}

func.func @run(%p: i1, %q: i1) -> i64 {
  %k30 = arith.constant 30 : i64
  %in = memref.alloc() : !buf
  func.call @fill(%in, %k30) : (!buf, i64) -> ()
  %r = func.call @pick(%in, %p, %q) : (!buf, i1, i1) -> !buf
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%in) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %r0 = func.call @run(%false, %false) : (i1, i1) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%false, %true) : (i1, i1) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%true, %false) : (i1, i1) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%true, %true) : (i1, i1) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
