// RUN: bufferkit-opt %s -buffer-deallocation -split-input-file | FileCheck %s --check-prefixes=CHECK,FLAG
// RUN: bufferkit-opt %s -buffer-deallocation=resolve=clone -split-input-file | FileCheck %s --check-prefixes=CHECK,CLONE

// CHECK-LABEL: func @at_last_use
//       CHECK:   %[[A:.*]] = memref.alloc
//       CHECK:   %[[B:.*]] = memref.alloc
//  CHECK-NEXT:   memref.copy
//  CHECK-NEXT:   memref.dealloc %[[A]]
//  CHECK-NEXT:   memref.copy
//  CHECK-NEXT:   memref.dealloc %[[B]]
func.func @at_last_use(%out: memref<4xf32>) {
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  memref.copy %b, %out : memref<4xf32> to memref<4xf32>
  return
}

// -----

// CHECK-LABEL: func @move
//       CHECK:   %[[A:.*]] = memref.alloc
//       CHECK:   %[[R:.*]] = scf.if
//  CHECK-NEXT:     scf.yield %[[A]] : memref<4xf32>
//  CHECK-NEXT:   } else {
//  CHECK-NEXT:     memref.dealloc %[[A]]
//       CHECK:   memref.copy
//  CHECK-NEXT:   memref.dealloc %[[R]]
func.func @move(%c: i1, %out: memref<4xf32>) {
  %a = memref.alloc() : memref<4xf32>
  %r = scf.if %c -> memref<4xf32> {
    scf.yield %a : memref<4xf32>
  } else {
    %b = memref.alloc() : memref<4xf32>
    scf.yield %b : memref<4xf32>
  }
  memref.copy %r, %out : memref<4xf32> to memref<4xf32>
  return
}

// -----

// CHECK-LABEL: func @borrow
//       CHECK:   %[[A:.*]] = memref.alloc
//       CHECK:   arith.select
//  CHECK-NEXT:   memref.copy
//  CHECK-NEXT:   memref.dealloc %[[A]]
//  CHECK-NEXT:   return
func.func @borrow(%c: i1, %in: memref<4xf32>, %out: memref<4xf32>) {
  %a = memref.alloc() : memref<4xf32>
  %r = arith.select %c, %a, %in : memref<4xf32>
  memref.copy %r, %out : memref<4xf32> to memref<4xf32>
  return
}

// -----

// CHECK-LABEL: func @flag_or_clone
//        FLAG:   %[[R:.*]]:2 = scf.if
//        FLAG:   memref.load
//   FLAG-NEXT:   scf.if %[[R]]#1 {
//   FLAG-NEXT:     memref.dealloc %[[R]]#0
//       CLONE:   %[[R:.*]] = scf.if
//  CLONE-NEXT:     bufferization.clone
//       CLONE:   memref.load
//  CLONE-NEXT:   memref.dealloc %[[R]]
func.func @flag_or_clone(%c: i1, %in: memref<f32>) -> f32 {
  %r = scf.if %c -> memref<f32> {
    scf.yield %in : memref<f32>
  } else {
    %b = memref.alloc() : memref<f32>
    scf.yield %b : memref<f32>
  }
  %v = memref.load %r[] : memref<f32>
  return %v : f32
}

// -----

// A write could tell a clone from its source, so both modes use a flag.
// CHECK-LABEL: func @written
//   CHECK-NOT:   bufferization.clone
//       CHECK:   memref.store
//  CHECK-NEXT:   scf.if
func.func @written(%c: i1, %in: memref<f32>, %v: f32) {
  %r = scf.if %c -> memref<f32> {
    scf.yield %in : memref<f32>
  } else {
    %b = memref.alloc() : memref<f32>
    scf.yield %b : memref<f32>
  }
  memref.store %v, %r[] : memref<f32>
  return
}

// -----

// The select's own condition tells which buffer the loop drops.
// CHECK-LABEL: func @keep_one
//   CHECK-NOT:   extract_aligned_pointer
//       CHECK:   arith.select %[[C:[a-z0-9]+]],
//  CHECK-NEXT:   scf.if %[[C]] {
//  CHECK-NEXT:     memref.dealloc
//  CHECK-NEXT:   } else {
//  CHECK-NEXT:     memref.dealloc
func.func @keep_one(%c: i1, %n: index) -> memref<f32> {
  %first = memref.alloc() : memref<f32>
  %r = scf.for %i = %n to %n step %n iter_args(%best = %first) -> memref<f32> {
    %new = memref.alloc() : memref<f32>
    %kept = arith.select %c, %new, %best : memref<f32>
    scf.yield %kept : memref<f32>
  }
  return %r : memref<f32>
}

// -----

// Nothing in the branch allocates, so one free after it does as well as one in each arm.
// CHECK-LABEL: func @after_the_branch
//       CHECK:   scf.if
//  CHECK-NEXT:     memref.store
//  CHECK-NEXT:   }
//  CHECK-NEXT:   memref.dealloc
func.func @after_the_branch(%c: i1, %v: f32) {
  %a = memref.alloc() : memref<f32>
  scf.if %c {
    memref.store %v, %a[] : memref<f32>
  }
  return
}
