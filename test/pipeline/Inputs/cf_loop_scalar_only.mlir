// A cf loop that touches no buffer at all, in a function that has one ordinary temporary.
// expect: 6540

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i64
  %k3 = arith.constant 3 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %start = func.call @sum(%a) : (!buf) -> i64
  cf.br ^head(%c0, %start : index, i64)
^head(%i: index, %acc: i64):
  %go = arith.cmpi ult, %i, %n : index
  %next = arith.addi %i, %c1 : index
  %more = arith.addi %acc, %k3 : i64
  cf.cond_br %go, ^head(%next, %more : index, i64), ^exit
^exit:
  return %acc : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c4) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
