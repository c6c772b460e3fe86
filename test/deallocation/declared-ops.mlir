// RUN: bufferkit-opt %s -buffer-deallocation -allow-unregistered-dialect \
// RUN:   --declare-op='my.new allocates=my.free' --declare-op='my.part view-of=0' \
// RUN:   --declare-op='my.either regions=branch' --declare-op='my.repeat regions=loop' | FileCheck %s

// CHECK-LABEL: func @view
//       CHECK:   %[[A:.*]] = "my.new"
//       CHECK:   "my.use"
//  CHECK-NEXT:   "my.free"(%[[A]])
func.func @view() {
  %a = "my.new"() : () -> memref<8xf32>
  %v = "my.part"(%a) : (memref<8xf32>) -> memref<2xf32>
  "my.use"(%v) : (memref<2xf32>) -> ()
  return
}

// CHECK-LABEL: func @regions
//       CHECK:   %[[R:.*]]:2 = "my.either"
//       CHECK:   %[[L:.*]]:2 = "my.repeat"(%[[R]]#0, %[[R]]#1)
//       CHECK:   "my.use"
//  CHECK-NEXT:   scf.if %[[L]]#1
func.func @regions(%in: memref<f32>) {
  %r = "my.either"() ({
    "my.yield"(%in) : (memref<f32>) -> ()
  }, {
    %a = memref.alloc() : memref<f32>
    "my.yield"(%a) : (memref<f32>) -> ()
  }) : () -> memref<f32>
  %l = "my.repeat"(%r) ({
  ^bb0(%x: memref<f32>):
    %b = memref.alloc() : memref<f32>
    "my.yield"(%b) : (memref<f32>) -> ()
  }) : (memref<f32>) -> memref<f32>
  "my.use"(%l) : (memref<f32>) -> ()
  return
}
