// RUN: bufferkit-opt %s -buffer-deallocation -allow-unregistered-dialect -split-input-file | FileCheck %s

// CHECK-LABEL: func @async
//       CHECK:   async.await
//  CHECK-NEXT:   memref.dealloc
func.func @async(%v: i64) {
  %a = memref.alloc() : memref<8xi64>
  %t = async.execute {
    linalg.fill ins(%v : i64) outs(%a : memref<8xi64>)
    async.yield
  }
  async.await %t : !async.token
  return
}

// -----

// CHECK-LABEL: func @dma
//       CHECK:   memref.dma_wait
//  CHECK-NEXT:   memref.dealloc
func.func @dma(%d: memref<8xi64, 1>, %i: index) {
  %tag = memref.alloca() : memref<1xi32>
  scf.for %j = %i to %i step %i {
    %a = memref.alloc() : memref<8xi64>
    memref.dma_start %a[%i], %d[%i], %i, %tag[%i] : memref<8xi64>, memref<8xi64, 1>, memref<1xi32>
    memref.dma_wait %tag[%i], %i : memref<1xi32>
  }
  return
}

// -----

// CHECK-LABEL: func @gpu
//       CHECK:   gpu.wait
//  CHECK-NEXT:   gpu.dealloc
func.func @gpu(%host: memref<8xi64>, %start: !gpu.async.token) {
  %a = gpu.alloc() : memref<8xi64>
  %t = gpu.memcpy async [%start] %host, %a : memref<8xi64>, memref<8xi64>
  gpu.wait [%t]
  return
}

// -----

// A pointer keeps its buffer through arithmetic, a loop and a function that returns it.
// CHECK-LABEL: func @pointer
//       CHECK:   call @kernel
//  CHECK-NEXT:   memref.dealloc
func.func private @kernel(index)
func.func private @address(%b: memref<8xi64>) -> index {
  %p = memref.extract_aligned_pointer_as_index %b : memref<8xi64> -> index
  return %p : index
}
func.func @pointer(%n: index) {
  %a = memref.alloc() : memref<8xi64>
  %p = call @address(%a) : (memref<8xi64>) -> index
  %q = scf.for %i = %n to %n step %n iter_args(%at = %n) -> index {
    %next = arith.addi %p, %i : index
    scf.yield %next : index
  }
  call @kernel(%q) : (index) -> ()
  return
}

// -----

// CHECK-LABEL: func @unknown
//       CHECK:   "my.loop"
//       CHECK:     "my.use"
//  CHECK-NEXT:     memref.dealloc
//       CHECK:   })
//  CHECK-NEXT:   memref.dealloc
func.func @unknown() {
  %a = memref.alloc() : memref<8xi64, affine_map<(i) -> (i floordiv 4, i mod 4)>>
  "my.loop"() ({
    %b = memref.alloc() : memref<f32>
    "my.use"(%a, %b) : (memref<8xi64, affine_map<(i) -> (i floordiv 4, i mod 4)>>, memref<f32>) -> ()
    "my.end"() : () -> ()
  }) : () -> ()
  return
}
