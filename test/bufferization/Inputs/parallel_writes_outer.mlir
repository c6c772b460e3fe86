// Each run of an scf.parallel writes to a tensor from outside it.
// expect: 23

!t = tensor<4xi64>
func.func @main() -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k2 = arith.constant 2 : i64
  %k20 = arith.constant 20 : i64
  %k3 = arith.constant 3 : i64
  %k4 = arith.constant 4 : i64
  %e = tensor.from_elements %k1, %k2, %k3, %k4 : !t
  %r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init(%k0) -> i64 {
    %w = tensor.insert %k20 into %e[%i] : !t
    %z = tensor.extract %w[%c0] : !t
    scf.reduce(%z : i64) { ^bb(%a: i64, %b: i64):
      %s = arith.addi %a, %b : i64
      scf.reduce.return %s : i64 }
  }
  return %r : i64
}
