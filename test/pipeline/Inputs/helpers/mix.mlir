// Returns (31 * h + x) mod 1000003.
func.func private @mix(%h: i64, %x: i64) -> i64 {
  %k31 = arith.constant 31 : i64
  %k1000003 = arith.constant 1000003 : i64
  %m = arith.muli %h, %k31 : i64
  %s = arith.addi %m, %x : i64
  %r = arith.remui %s, %k1000003 : i64
  return %r : i64
}
