// RUN: bufferkit-opt %s --own-destinations | FileCheck %s --check-prefix=OWN
// RUN: bufferkit-opt %s --fold-splats | FileCheck %s --check-prefix=SPLAT
// RUN: bufferkit-opt %s --fold-copies | FileCheck %s --check-prefix=COPY
// RUN: bufferkit-opt %s --fuse-elementwise | FileCheck %s --check-prefix=FUSE
// RUN: bufferkit-opt %s --assemble-in-place | FileCheck %s --check-prefix=PLACE
// RUN: bufferkit-opt %s --lower-peak | FileCheck %s --check-prefix=ALL

!row = tensor<64xf32>
!square = tensor<64x64xf32>

// OWN-LABEL: func @shared_destination
// OWN-COUNT-2: tensor.empty
// FUSE-LABEL: func @shared_destination
// FUSE: linalg.generic
// FUSE: math.exp
// FUSE-NEXT: math.tanh
func.func @shared_destination(%x: !row) -> !row {
  %e = tensor.empty() : !row
  %a = linalg.map { math.exp } ins(%x : !row) outs(%e : !row)
  %b = linalg.map { math.tanh } ins(%a : !row) outs(%e : !row)
  return %b : !row
}

// SPLAT-LABEL: func @splat
// SPLAT-NOT: dense
// SPLAT: arith.constant 2.000000e+00 : f32
func.func @splat(%x: !row) -> !row {
  %two = arith.constant dense<2.0> : !row
  %e = tensor.empty() : !row
  %a = linalg.mul ins(%x, %two : !row, !row) outs(%e : !row) -> !row
  return %a : !row
}

// The exponential would be computed again for each column.
// COPY-LABEL: func @linear
// COPY-NOT: linalg.transpose
// COPY: ins(%{{.*}}, %arg1 :
// FUSE-LABEL: func @linear
// FUSE: math.exp
// FUSE: linalg.matmul
func.func @linear(%x: !square, %w: !square) -> !square {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !square
  %a = linalg.map { math.exp } ins(%x : !square) outs(%e : !square)
  %t = linalg.transpose ins(%w : !square) outs(%e : !square) permutation = [1, 0]
  %z = linalg.fill ins(%zero : f32) outs(%e : !square) -> !square
  %y = linalg.matmul ins(%a, %t : !square, !square) outs(%z : !square) -> !square
  return %y : !square
}

// PLACE-LABEL: func @concat
// PLACE: %[[WHOLE:.*]] = tensor.empty() : tensor<128xf32>
// PLACE: %[[PART:.*]] = tensor.extract_slice %[[WHOLE]][64] [64] [1]
// PLACE: outs(%[[PART]] :
func.func @concat(%x: !row) -> tensor<128xf32> {
  %e = tensor.empty() : !row
  %a = linalg.map { math.exp } ins(%x : !row) outs(%e : !row)
  %c = tensor.concat dim(0) %x, %a : (!row, !row) -> tensor<128xf32>
  return %c : tensor<128xf32>
}

// ALL-LABEL: func @nothing_to_gain
// ALL: linalg.matmul
func.func @nothing_to_gain(%x: !square, %y: !square) -> !square {
  %r = linalg.matmul ins(%x, %x : !square, !square) outs(%y : !square) -> !square
  return %r : !square
}

// An op with an attribute of the user's, and updates in place, stay as they are.
// ALL-LABEL: func @left_alone
// ALL: linalg.add {user.tag}
// ALL: scf.for
// ALL-NEXT: linalg.mul
// ALL-NEXT: linalg.sub
func.func @left_alone(%x: !row, %n: index) -> !row {
  %c1 = arith.constant 1 : index
  %e = tensor.empty() : !row
  %a = linalg.add {user.tag} ins(%x, %x : !row, !row) outs(%e : !row) -> !row
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%s = %a) -> !row {
    %b = linalg.mul ins(%s, %x : !row, !row) outs(%s : !row) -> !row
    %c = linalg.sub ins(%b, %x : !row, !row) outs(%b : !row) -> !row
    scf.yield %c : !row
  }
  return %r : !row
}

func.func private @effect()

// ALL-LABEL: func @nothing_crosses_an_effect
// ALL: math.exp
// ALL: call @effect
// ALL: math.tanh
func.func @nothing_crosses_an_effect(%x: !row) -> !row {
  %e = tensor.empty() : !row
  %a = linalg.map { math.exp } ins(%x : !row) outs(%e : !row)
  call @effect() : () -> ()
  %b = linalg.map { math.tanh } ins(%a : !row) outs(%e : !row)
  return %b : !row
}

// ALL-LABEL: func @an_unused_check_stays
// ALL: cf.assert
func.func @an_unused_check_stays(%x: tensor<64xi1>) {
  %e = tensor.empty() : tensor<64xi1>
  %a = linalg.map { arith.andi } ins(%x, %x : tensor<64xi1>, tensor<64xi1>) outs(%e : tensor<64xi1>)
  %b = linalg.generic {
    indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]
  } ins(%a : tensor<64xi1>) outs(%e : tensor<64xi1>) {
  ^bb0(%ok: i1, %out: i1):
    cf.assert %ok, "false"
    linalg.yield %ok : i1
  } -> tensor<64xi1>
  return
}

// The reshapes are seen through only because the extent is known to be 4 * %n.
// FUSE-LABEL: func @dynamic_extents
// FUSE-COUNT-1: linalg.generic
// FUSE: math.exp
// FUSE-NEXT: math.tanh
func.func @dynamic_extents(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x4xf32>
  %all = affine.apply affine_map<()[s0] -> (s0 * 4)>()[%n]
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %e = tensor.empty(%all) : tensor<?xf32>
  %a = linalg.map { math.exp } ins(%flat : tensor<?xf32>) outs(%e : tensor<?xf32>)
  %rows = tensor.expand_shape %a [[0, 1]] output_shape [%n, 4] : tensor<?xf32> into tensor<?x4xf32>
  %again = tensor.collapse_shape %rows [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %b = linalg.map { math.tanh } ins(%again : tensor<?xf32>) outs(%e : tensor<?xf32>)
  %r = tensor.expand_shape %b [[0, 1]] output_shape [%n, 4] : tensor<?xf32> into tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
