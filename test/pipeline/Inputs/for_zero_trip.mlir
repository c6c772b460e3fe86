// A returned loop result is the borrowed argument when the loop runs zero times and a fresh buffer otherwise.
// expect: 95277

!buf = memref<8xi64>

func.func private @double_n_times(%in: !buf, %n: index) -> !buf {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %in) -> !buf {
    %y = memref.alloc() : !buf
    func.call @add(%x, %x, %y) : (!buf, !buf, !buf) -> ()
    scf.yield %y : !buf
  }
  return %r : !buf
}

func.func @run(%n: index) -> i64 {
  %k3 = arith.constant 3 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k3) : (!buf, i64) -> ()
  %r = func.call @double_n_times(%a, %n) : (!buf, index) -> !buf
  %sum_a = func.call @sum(%r) : (!buf) -> i64
  %sum_b = func.call @sum(%a) : (!buf) -> i64
  %out = func.call @mix(%sum_a, %sum_b) : (i64, i64) -> i64
  return %out : i64
}

func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %k0 = arith.constant 0 : i64
  %r0 = func.call @run(%c0) : (index) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%c1) : (index) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  %r2 = func.call @run(%c3) : (index) -> i64
  %h2 = func.call @mix(%h1, %r2) : (i64, i64) -> i64
  return %h2 : i64
}
