// scf.forall tiles a tensor and each tile is computed through a private temporary.
// expect: 86040

!ten = tensor<8xi64>

!tile = tensor<2xi64>

func.func @run(%seed: i64) -> i64 {
  %c2 = arith.constant 2 : index
  %in = func.call @iota(%seed) : (i64) -> !ten
  %init = tensor.empty() : !ten
  %r = scf.forall (%i) in (4) shared_outs(%o = %init) -> !ten {
    %at = arith.muli %i, %c2 : index
    %x = tensor.extract_slice %in[%at] [2] [1] : !ten to !tile
    %dst = tensor.extract_slice %o[%at] [2] [1] : !ten to !tile
    %tmp = tensor.empty() : !tile
    %sq = linalg.mul ins(%x, %x : !tile, !tile) outs(%tmp : !tile) -> !tile
    %y = linalg.add ins(%sq, %sq : !tile, !tile) outs(%dst : !tile) -> !tile
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %y into %o[%at] [2] [1] : !tile into !ten
    }
  }
  %s = func.call @tsum(%r) : (!ten) -> i64
  return %s : i64
}

func.func @main() -> i64 {
  %k0 = arith.constant 0 : i64
  %k1 = arith.constant 1 : i64
  %k4 = arith.constant 4 : i64
  %r0 = func.call @run(%k1) : (i64) -> i64
  %h0 = func.call @mix(%k0, %r0) : (i64, i64) -> i64
  %r1 = func.call @run(%k4) : (i64) -> i64
  %h1 = func.call @mix(%h0, %r1) : (i64, i64) -> i64
  return %h1 : i64
}
