// A recursive function passes a fresh buffer down and returns its own argument at the bottom.
// expect: 44273

!buf = memref<8xi64>

func.func private @descend(%x: !buf, %depth: index) -> !buf {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %done = arith.cmpi eq, %depth, %c0 : index
  %r = scf.if %done -> !buf {
    scf.yield %x : !buf
  } else {
    %y = memref.alloc() : !buf
    func.call @add(%x, %x, %y) : (!buf, !buf, !buf) -> ()
    %less = arith.subi %depth, %c1 : index
    %z = func.call @descend(%y, %less) : (!buf, index) -> !buf
    scf.yield %z : !buf
  }
  return %r : !buf
}

func.func @run(%depth: index) -> i64 {
  %k1 = arith.constant 1 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k1) : (!buf, i64) -> ()
  %r = func.call @descend(%a, %depth) : (!buf, index) -> !buf
  %out = func.call @sum(%r) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c12 = arith.constant 12 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c12) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
