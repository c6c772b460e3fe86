// A masked reduction (vector.mask, as the vectorizer emits for remainders) over a temporary.
// expect: 323

!buf = memref<8xi64>

func.func @run(%n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %k0 = arith.constant 0 : i64
  %k2 = arith.constant 2 : i64
  %a = memref.alloc() : !buf
  func.call @fill(%a, %k2) : (!buf, i64) -> ()
  %m = vector.create_mask %n : vector<8xi1>
  %v = vector.transfer_read %a[%c0], %k0 {in_bounds = [true]} : !buf, vector<8xi64>
  %s = vector.mask %m { vector.reduction <add>, %v : vector<8xi64> into i64 } : vector<8xi1> -> i64
  return %s : i64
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
