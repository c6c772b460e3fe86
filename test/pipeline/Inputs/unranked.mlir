// An unranked memref is a function argument, an scf.if result and a function result.
// expect: 17760

!buf = memref<8xi64>

func.func private @keep_or_replace(%in: memref<*xi64>, %keep: i1) -> memref<*xi64> {
  %k11 = arith.constant 11 : i64
  %r = scf.if %keep -> memref<*xi64> {
    scf.yield %in : memref<*xi64>
  } else {
    %t = memref.alloc() : !buf
    func.call @fill(%t, %k11) : (!buf, i64) -> ()
    %u = memref.cast %t : !buf to memref<*xi64>
    scf.yield %u : memref<*xi64>
  }
  return %r : memref<*xi64>
}

func.func @run(%keep: i1) -> i64 {
  %k3 = arith.constant 3 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k3) : (!buf, i64) -> ()
  %u = memref.cast %a : !buf to memref<*xi64>
  %r = func.call @keep_or_replace(%u, %keep) : (memref<*xi64>, i1) -> memref<*xi64>
  %b = memref.cast %r : memref<*xi64> to !buf
  %out = func.call @sum(%b) : (!buf) -> i64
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
