// RUN: bufferkit-opt %s -one-shot-bufferize="allow-return-allocs allow-unknown-ops" -buffer-deallocation -canonicalize -split-input-file | FileCheck %s --check-prefix=PARTIAL
// RUN: bufferkit-opt %s -one-shot-bufferize="bufferize-function-boundaries allow-return-allocs promote-buffer-results-to-out-params function-boundary-type-conversion=identity-layout-map" -buffer-deallocation | FileCheck %s --check-prefix=OUT
// RUN: bufferkit-opt %s -one-shot-bufferize="bufferize-function-boundaries promote-buffer-results-to-out-params function-boundary-type-conversion=fully-dynamic-layout-map create-deallocs=1" | FileCheck %s --check-prefix=DYNAMIC
// RUN: bufferkit-opt %s -one-shot-bufferize="create-deallocs=0" | FileCheck %s --check-prefix=NONE
// RUN: bufferkit-opt %s -one-shot-bufferize="test-analysis-only analysis-heuristic=fuzzer analysis-fuzzer-seed=7" | FileCheck %s --check-prefix=ANALYSIS
// RUN: not bufferkit-opt %s -one-shot-bufferize="bufferize-function-boundaries promote-buffer-results-to-out-params function-boundary-type-conversion=infer-layout-map" 2>&1 | FileCheck %s --check-prefix=INFER

// NONE-NOT: memref.dealloc
// NONE: func @released
// ANALYSIS: __inplace_operands_attr__
// INFER: error: promote-buffer-results-to-out-params cannot infer layouts

// The buffer behind a returned tensor goes to the caller unfreed.
// PARTIAL-LABEL: func @filled
//       PARTIAL:   memref.alloc
//   PARTIAL-NOT:   dealloc
//       PARTIAL:   return
//     OUT-LABEL: func @filled(%arg0: f32, %arg1: memref<4xf32> {bufferize.result}) {
//      OUT-NEXT:   linalg.fill ins(%arg0 : f32) outs(%arg1
//      OUT-NEXT:   return
// DYNAMIC-LABEL: func @filled(%arg0: f32, %arg1: memref<4xf32, strided<[?], offset: ?>>
//       DYNAMIC:   memref.copy
//  DYNAMIC-NEXT:   memref.dealloc
func.func @filled(%v: f32) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %t = linalg.fill ins(%v : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  return %t : tensor<4xf32>
}

// OUT-LABEL: func @updated(%arg0: memref<4xf32>, %arg1: f32) {
func.func @updated(%t: tensor<4xf32>, %v: f32) -> tensor<4xf32> {
  %r = linalg.fill ins(%v : f32) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// OUT-LABEL: func @dynamic(%arg0: index) -> memref<?xf32>
func.func @dynamic(%n: index) -> tensor<?xf32> {
  %e = tensor.empty(%n) : tensor<?xf32>
  return %e : tensor<?xf32>
}

// OUT-LABEL: func @caller
//       OUT:   %[[A:.*]] = memref.alloc
//  OUT-NEXT:   call @filled(%arg0, %[[A]])
//  OUT-NEXT:   call @updated(%[[A]], %arg0)
//  OUT-NEXT:   memref.load %[[A]]
//  OUT-NEXT:   memref.dealloc %[[A]]
func.func @caller(%v: f32, %i: index) -> f32 {
  %a = call @filled(%v) : (f32) -> tensor<4xf32>
  %b = call @updated(%a, %v) : (tensor<4xf32>, f32) -> tensor<4xf32>
  %r = tensor.extract %b[%i] : tensor<4xf32>
  return %r : f32
}

// PARTIAL-LABEL: func @released
//       PARTIAL:   memref.dealloc
//   PARTIAL-NOT:   memref.dealloc
func.func @released(%v: f32, %i: index) -> f32 {
  %a = bufferization.alloc_tensor() : tensor<4xf32>
  %b = linalg.fill ins(%v : f32) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  %r = tensor.extract %b[%i] : tensor<4xf32>
  bufferization.dealloc_tensor %b : tensor<4xf32>
  return %r : f32
}
