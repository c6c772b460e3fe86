// scf.while whose before region takes (buffer, counter) and whose after region takes (counter, buffer, buffer); both regions allocate.
// expect: 586978

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %r:3 = scf.while (%x = %a, %i = %c0) : (!buf, index) -> (index, !buf, !buf) {
    %d = memref.alloc() : !buf
    func.call @add(%x, %x, %d) : (!buf, !buf, !buf) -> ()
    %go = arith.cmpi ult, %i, %n : index
    scf.condition(%go) %i, %d, %x : index, !buf, !buf
  } do {
  ^bb0(%j: index, %p: !buf, %q: !buf):
    %s = memref.alloc() : !buf
    func.call @add(%p, %q, %s) : (!buf, !buf, !buf) -> ()
    %next = arith.addi %j, %c1 : index
    scf.yield %s, %next : !buf, index
  }
  %sum_a = func.call @sum(%r#1) : (!buf) -> i64
  %sum_b = func.call @sum(%r#2) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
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
