// scf.index_switch yields an outer buffer, a fresh one, a fresh one built from a temporary, or a global.
// expect: 334993

!buf = memref<8xi64>

memref.global "private" constant @sevens : !buf = dense<7>

func.func @run(%which: index) -> i64 {
  %k2 = arith.constant 2 : i64
  %k5 = arith.constant 5 : i64
  %k10 = arith.constant 10 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k2) : (!buf, i64) -> ()
  %r = scf.index_switch %which -> !buf
  case 0 {
    scf.yield %a : !buf
  }
  case 1 {
    %t = memref.alloc() : !buf
    func.call @fill(%t, %k10) : (!buf, i64) -> ()
    scf.yield %t : !buf
  }
  case 2 {
    %t = memref.alloc() : !buf
    func.call @fill(%t, %k5) : (!buf, i64) -> ()
    %u = memref.alloc() : !buf
    func.call @add(%t, %a, %u) : (!buf, !buf, !buf) -> ()
    scf.yield %u : !buf
  }
  default {
    %g = memref.get_global @sevens : !buf
    scf.yield %g : !buf
  }
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%a) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c2) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  %r3 = func.call @run(%c7) : (index) -> i64
  %h3 = func.call @mix(%h2, %r3) : (i64, i64) -> i64
  return %h3 : i64
}
