// RUN: bufferkit-opt %s -one-shot-bufferize="allow-return-allocs allow-unknown-ops" -buffer-deallocation -canonicalize | FileCheck %s

// Arithmetic on a tensor makes a new value, so the buffer behind its operand is ours to free.
// CHECK-LABEL: func @temporary
//       CHECK:   arith.addf
//  CHECK-NEXT:   memref.dealloc
func.func @temporary(%t: tensor<4xf32>, %f: f32, %i: index) -> tensor<4xf32> {
  %0 = tensor.insert %f into %t[%i] : tensor<4xf32>
  %1 = arith.addf %0, %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: func @yielded
//       CHECK:   arith.addf
//  CHECK-NEXT:   memref.dealloc
func.func @yielded(%t: tensor<4xf32>, %f: f32, %i: index, %c: i1) -> tensor<4xf32> {
  %r = scf.if %c -> tensor<4xf32> {
    %0 = tensor.insert %f into %t[%i] : tensor<4xf32>
    %1 = arith.addf %0, %0 : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } else {
    scf.yield %t : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
