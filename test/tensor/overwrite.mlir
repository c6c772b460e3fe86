// RUN: bufferkit-opt %s --overwrite-inputs | FileCheck %s

!square = memref<8x8xf32>
#same = affine_map<(i, j) -> (i, j)>
#flip = affine_map<(i, j) -> (j, i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: func @chain
// CHECK: %[[A:.*]] = memref.alloc
// CHECK-NOT: memref.alloc
// CHECK: return %[[A]]
func.func @chain(%x: !square) -> !square {
  %a = memref.alloc() : !square
  linalg.add ins(%x, %x : !square, !square) outs(%a : !square)
  %b = memref.alloc() : !square
  %c = memref.alloc() : !square
  linalg.mul ins(%a, %a : !square, !square) outs(%b : !square)
  linalg.sub ins(%x, %b : !square, !square) outs(%c : !square)
  return %c : !square
}

// CHECK-LABEL: func @needed_through_a_select
// CHECK-COUNT-2: memref.alloc
func.func @needed_through_a_select(%x: !square, %c: i1) -> (!square, !square) {
  %a = memref.alloc() : !square
  %s = arith.select %c, %a, %x : !square
  %b = memref.alloc() : !square
  linalg.add ins(%a, %x : !square, !square) outs(%b : !square)
  return %s, %b : !square, !square
}

// CHECK-LABEL: func @read_transposed
// CHECK-COUNT-2: memref.alloc
func.func @read_transposed() -> !square {
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.generic {indexing_maps = [#flip, #same], iterator_types = ["parallel", "parallel"]}
      ins(%a : !square) outs(%b : !square) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  }
  return %b : !square
}

// CHECK-LABEL: func @read_by_the_body
// CHECK-COUNT-2: memref.alloc
func.func @read_by_the_body(%i: index) -> !square {
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.generic #each ins(%a : !square) outs(%b : !square) {
  ^bb0(%in: f32, %out: f32):
    %other = memref.load %a[%i, %i] : !square
    %sum = arith.addf %in, %other : f32
    linalg.yield %sum : f32
  }
  return %b : !square
}

// CHECK-LABEL: func @output_read_earlier
// CHECK-COUNT-2: memref.alloc
func.func @output_read_earlier(%x: !square) -> !square {
  %b = memref.alloc() : !square
  memref.copy %x, %b : !square to !square
  %a = memref.alloc() : !square
  linalg.add ins(%b, %b : !square, !square) outs(%a : !square)
  linalg.add ins(%a, %x : !square, !square) outs(%b : !square)
  return %b : !square
}

// CHECK-LABEL: func @needed_by_the_next_iteration
// CHECK-COUNT-2: memref.alloc
func.func @needed_by_the_next_iteration(%x: !square, %n: index) {
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !square
  scf.for %i = %c1 to %n step %c1 {
    %b = memref.alloc() : !square
    linalg.add ins(%a, %x : !square, !square) outs(%b : !square)
    memref.copy %b, %x : !square to !square
  }
  return
}
