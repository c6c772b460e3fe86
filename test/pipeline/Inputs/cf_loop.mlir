// A plain cf loop that replaces its carried buffer on every trip.
// expect: 215220

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  cf.br ^head(%c0, %a : index, !buf)
^head(%i: index, %x: !buf):
  %go = arith.cmpi ult, %i, %n : index
  cf.cond_br %go, ^body, ^exit
^body:
  %y = memref.alloc() : !buf
  func.call @add(%x, %x, %y) : (!buf, !buf, !buf) -> ()
  %next = arith.addi %i, %c1 : index
  cf.br ^head(%next, %y : index, !buf)
^exit:
  %out = func.call @sum(%x) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c5) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
