// RUN: bufferkit-opt %s -plan-memory -buffer-deallocation -split-input-file -verify-diagnostics | FileCheck %s

// CHECK: module attributes {bufferkit.plan = {pools = [{alignment = 16 : i64, name = "workspace", size = 2048 : i64}], workspace = "call"}}
// CHECK-LABEL: func @chain
//  CHECK-SAME:   pressure = 2048 : i64, size = 2048
//       CHECK:   %[[ARENA:.*]] = memref.alloc() {{.*}} : memref<2048xi8>
// CHECK-COUNT-3: memref.view %[[ARENA]]
//   CHECK-NOT:   memref.dealloc
//       CHECK:   memref.copy %{{.*}}, %arg0
//  CHECK-NEXT:   memref.dealloc %[[ARENA]]
//  CHECK-NEXT:   return
func.func @chain(%io: memref<256xf32>) {
  %a = memref.alloc() : memref<256xf32>
  %b = memref.alloc() : memref<256xf32>
  %c = memref.alloc() : memref<256xf32>
  memref.copy %io, %a : memref<256xf32> to memref<256xf32>
  memref.copy %a, %b : memref<256xf32> to memref<256xf32>
  memref.copy %b, %c : memref<256xf32> to memref<256xf32>
  memref.copy %c, %io : memref<256xf32> to memref<256xf32>
  memref.dealloc %a : memref<256xf32>
  return
}

// -----

// CHECK-LABEL: func @branches
//       CHECK:   memref.alloc() {{.*}} : memref<1024xi8>
func.func @branches(%c: i1, %io: memref<256xf32>) {
  %r = scf.if %c -> memref<256xf32> {
    %a = memref.alloc() : memref<256xf32>
    scf.yield %a : memref<256xf32>
  } else {
    %b = memref.alloc() : memref<256xf32>
    scf.yield %b : memref<256xf32>
  }
  memref.copy %r, %io : memref<256xf32> to memref<256xf32>
  return
}

// -----

// CHECK-LABEL: func @spaces
//   CHECK-DAG:   bufferkit.pool = "workspace"} : memref<16xi8>
//   CHECK-DAG:   bufferkit.pool = "workspace_3"} : memref<16xi8, 3>
func.func @spaces() {
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32, 3>
  memref.copy %a, %b : memref<4xf32> to memref<4xf32, 3>
  return
}

// -----

// CHECK-LABEL: func @unplanned
// CHECK-COUNT-3: memref.dealloc
func.func @unplanned(%size: memref<index>) {
  %n = memref.load %size[] : memref<index>
  // expected-remark @below {{stays on the heap: its size is not known on entry}}
  %a = memref.alloc(%n) : memref<?xf32>
  // expected-remark @below {{its layout is not the identity}}
  %b = memref.alloc() : memref<4xf32, strided<[2]>>
  scf.forall (%i) in (4) {
    // expected-remark @below {{its region may run in parallel}}
    %c = memref.alloc() : memref<4xf32>
  }
  return
}

// -----

func.func @wrong_pool() {
  // expected-error @below {{there is no pool 'sram' in this buffer's memory space}}
  %a = memref.alloc() {bufferkit.pools = ["sram"]} : memref<4xf32>
  return
}
