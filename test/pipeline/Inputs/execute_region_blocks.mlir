// scf.execute_region with four blocks and two yields, handing out an outer buffer or one of two inner ones.
// expect: 950716

!buf = memref<8xi64>

func.func @run(%p: i1, %q: i1) -> i64 {
  %k1 = arith.constant 1 : i64
  %k6 = arith.constant 6 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %r = scf.execute_region -> !buf {
    %t = memref.alloc() : !buf
    func.call @fill(%t, %k6) : (!buf, i64) -> ()
    cf.cond_br %p, ^early, ^more
  ^early:
    scf.yield %a : !buf
  ^more:
    %u = memref.alloc() : !buf
    func.call @add(%t, %a, %u) : (!buf, !buf, !buf) -> ()
    cf.cond_br %q, ^done(%t : !buf), ^done(%u : !buf)
  ^done(%v: !buf):
    scf.yield %v : !buf
  }
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%a) : (!buf) -> i64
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
