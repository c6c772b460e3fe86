// scf.if yields the argument in one branch and a fresh buffer in the other; a later write must reach the argument in the first case.
// expect: 718620

!buf = memref<8xi64>

func.func private @maybe_copy(%in: !buf, %reuse: i1) -> i64 {
  %r = scf.if %reuse -> !buf {
    scf.yield %in : !buf
  } else {
    %t = memref.alloc() : !buf
    func.call @add(%in, %in, %t) : (!buf, !buf, !buf) -> ()
    scf.yield %t : !buf
  }
  func.call @bump(%r) : (!buf) -> ()
  %out = func.call @sum(%r) : (!buf) -> i64
  return %out : i64
}

func.func @run(%reuse: i1) -> i64 {
  %k4 = arith.constant 4 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k4) : (!buf, i64) -> ()
  %s = func.call @maybe_copy(%a, %reuse) : (!buf, i1) -> i64
  %t = func.call @sum(%a) : (!buf) -> i64
  %out = func.call @mix(%s, %t) : (i64, i64) -> i64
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
