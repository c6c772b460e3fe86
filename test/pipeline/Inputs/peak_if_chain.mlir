// Eight optional layers, each an scf.if that yields a fresh buffer or passes its input on; two buffers suffice.
// expect: 298860
// peak: 128

!buf = memref<8xi64>

func.func @run(%layers: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %k1 = arith.constant 1 : i64
  %t0 = memref.alloc() : !buf
  func.call @fill(%t0, %k1) : (!buf, i64) -> ()
  %on0 = arith.cmpi ugt, %layers, %c0 : index
  %t1 = scf.if %on0 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t0, %t0, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t0 : !buf
  }
  %on1 = arith.cmpi ugt, %layers, %c1 : index
  %t2 = scf.if %on1 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t1, %t1, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t1 : !buf
  }
  %on2 = arith.cmpi ugt, %layers, %c2 : index
  %t3 = scf.if %on2 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t2, %t2, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t2 : !buf
  }
  %on3 = arith.cmpi ugt, %layers, %c3 : index
  %t4 = scf.if %on3 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t3, %t3, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t3 : !buf
  }
  %on4 = arith.cmpi ugt, %layers, %c4 : index
  %t5 = scf.if %on4 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t4, %t4, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t4 : !buf
  }
  %on5 = arith.cmpi ugt, %layers, %c5 : index
  %t6 = scf.if %on5 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t5, %t5, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t5 : !buf
  }
  %on6 = arith.cmpi ugt, %layers, %c6 : index
  %t7 = scf.if %on6 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t6, %t6, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t6 : !buf
  }
  %on7 = arith.cmpi ugt, %layers, %c7 : index
  %t8 = scf.if %on7 -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%t7, %t7, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  } else {
    scf.yield %t7 : !buf
  }
  %out = func.call @sum(%t8) : (!buf) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c3) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c8) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
