// RUN: bufferkit-opt %s -buffer-deallocation -allow-unregistered-dialect -split-input-file -verify-diagnostics

func.func @unknown_result() {
  // expected-error @below {{'my.new' returns a buffer, and who frees it is unknown; declare the op}}
  %a = "my.new"() : () -> memref<f32>
  return
}

// -----

func.func @marked(%cell: memref<memref<f32>>) {
  %a = memref.alloc() {bufferization.manual_deallocation} : memref<f32>
  memref.store %a, %cell[] : memref<memref<f32>>
  return
}

// -----

func.func @unknown_yield() {
  "my.scope"() ({
    // expected-note @below {{the buffer comes from here}}
    %a = memref.alloc() : memref<f32>
    // expected-error @below {{'my.yield' yields it from 'my.scope'}}
    "my.yield"(%a) : (memref<f32>) -> ()
  }) : () -> ()
  return
}

// -----

func.func @pointer_escapes() -> index {
  // expected-note @below {{the buffer comes from here}}
  %a = memref.alloc() : memref<f32>
  %p = memref.extract_aligned_pointer_as_index %a : memref<f32> -> index
  // expected-error @below {{a token or pointer for it outlives this 'func.return'}}
  return %p : index
}

// -----

func.func @never_awaited(%v: f32) {
  // expected-note @below {{the buffer comes from here}}
  %a = memref.alloc() : memref<f32>
  // expected-error @below {{the token of 'async.execute' is never awaited}}
  %t = async.execute {
    memref.store %v, %a[] : memref<f32>
    async.yield
  }
  return
}

// -----

func.func @stored_away(%cell: memref<memref<f32>>) {
  // expected-note @below {{the buffer comes from here}}
  %a = memref.alloc() : memref<f32>
  // expected-error @below {{stores it where its end cannot be told}}
  memref.store %a, %cell[] : memref<memref<f32>>
  return
}

// -----

// expected-note @below {{the function is here}}
func.func private @same(%in: memref<f32>) -> memref<f32> {
  return %in : memref<f32>
}
func.func @indirect(%in: memref<f32>, %v: f32) {
  %f = constant @same : (memref<f32>) -> memref<f32>
  // expected-error @below {{a later write could tell the two apart}}
  %r = call_indirect %f(%in) : (memref<f32>) -> memref<f32>
  memref.store %v, %r[] : memref<f32>
  return
}

// -----

func.func @mixed_kinds(%c: i1) -> f32 {
  %r = scf.if %c -> memref<f32> {
    %a = gpu.alloc() : memref<f32>
    scf.yield %a : memref<f32>
  } else {
    %b = memref.alloc() : memref<f32>
    scf.yield %b : memref<f32>
  }
  // expected-error @below {{may need gpu.dealloc or memref.dealloc}}
  %v = memref.load %r[] : memref<f32>
  return %v : f32
}

// -----

func.func @container_is_copied() -> memref<memref<f32>> {
  // expected-note @below {{the buffer comes from here}}
  %a = memref.alloc() : memref<f32>
  %box = memref.alloc() : memref<memref<f32>>
  // expected-error @below {{stores it where its end cannot be told}}
  memref.store %a, %box[] : memref<memref<f32>>
  %copy = bufferization.clone %box : memref<memref<f32>> to memref<memref<f32>>
  return %copy : memref<memref<f32>>
}

// -----

func.func @pointer_is_spread(%table: memref<4xindex>) {
  // expected-note @below {{the buffer comes from here}}
  %a = memref.alloc() : memref<f32>
  %p = memref.extract_aligned_pointer_as_index %a : memref<f32> -> index
  // expected-error @below {{'linalg.fill' stores it}}
  linalg.fill ins(%p : index) outs(%table : memref<4xindex>)
  return
}
