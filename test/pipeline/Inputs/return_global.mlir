// A function returns a constant global on one path and a fresh buffer on the other.
// expect: 7602

!buf = memref<8xi64>

memref.global "private" constant @table : !buf = dense<[3, 1, 4, 1, 5, 9, 2, 6]>

func.func private @get(%cached: i1) -> !buf {
  %k2 = arith.constant 2 : i64
  %r = scf.if %cached -> !buf {
    %g = memref.get_global @table : !buf
    scf.yield %g : !buf
  } else {
    %t = memref.alloc() : !buf
    func.call @fill(%t, %k2) : (!buf, i64) -> ()
    scf.yield %t : !buf
  }
  return %r : !buf
}

func.func @run(%cached: i1) -> i64 {
  %r = func.call @get(%cached) : (i1) -> !buf
  %out = func.call @sum(%r) : (!buf) -> i64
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
