// RUN: bufferkit-opt %s -buffer-deallocation -split-input-file | FileCheck %s

// CHECK-LABEL: func @same_twice
//       CHECK:   %[[A:.*]] = memref.alloc
//       CHECK:   %[[B:.*]] = bufferization.clone %[[A]]
//       CHECK:   return %[[A]], %[[B]]
func.func @same_twice() -> (memref<8xi64>, memref<8xi64>) {
  %a = memref.alloc() : memref<8xi64>
  return %a, %a : memref<8xi64>, memref<8xi64>
}

// -----

// bufferization.clone does not lower for a static offset.
// CHECK-LABEL: func @offset
//       CHECK:   memref.alloc
//       CHECK:   memref.reinterpret_cast {{.*}} offset: [2]
//  CHECK-NEXT:   memref.copy
func.func @offset(%in: memref<4xi64, strided<[3], offset: 2>>) -> memref<4xi64, strided<[3], offset: 2>> {
  return %in : memref<4xi64, strided<[3], offset: 2>>
}

// -----

// CHECK-LABEL: func private @pass_on_body
//  CHECK-NEXT:   return %arg0
// CHECK-LABEL: func @pass_on(
//  CHECK-NEXT:   call @pass_on_body
//  CHECK-NEXT:   bufferization.clone
// CHECK-LABEL: func @caller
//  CHECK-NEXT:   call @pass_on_body
//   CHECK-NOT:   dealloc
func.func @pass_on(%in: memref<f32>) -> memref<f32> {
  return %in : memref<f32>
}
func.func @caller(%in: memref<f32>, %v: f32) {
  %r = call @pass_on(%in) : (memref<f32>) -> memref<f32>
  memref.store %v, %r[] : memref<f32>
  return
}

// -----

// CHECK-LABEL: module @inner
//       CHECK:   %[[A:.*]] = call @make
//  CHECK-NEXT:   memref.dealloc %[[A]]
module {
  module @inner {
    func.func private @make() -> memref<8xi64>
    func.func @f() {
      %a = call @make() : () -> memref<8xi64>
      return
    }
  }
}

// -----

// CHECK-LABEL: func @gives_away
//       CHECK:   call @takes
//   CHECK-NOT:   dealloc
func.func private @takes(%b: memref<f32>) {
  memref.dealloc %b : memref<f32>
  return
}
func.func @gives_away() {
  %a = memref.alloc() : memref<f32>
  call @takes(%a) : (memref<f32>) -> ()
  return
}
