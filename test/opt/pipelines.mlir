// RUN: bufferkit-opt %s -buffer-deallocation --canonicalize | FileCheck %s
// RUN: bufferkit-opt --pass-pipeline='builtin.module(func.func(buffer-deallocation{resolve=clone}, cse), canonicalize{top-down=false})' < %s | FileCheck %s
// RUN: bufferkit-opt %s --emit-bytecode -o %t && bufferkit-opt %t -p 'builtin.module(buffer-deallocation)' | FileCheck %s
// RUN: bufferkit-opt %s -buffer-hoisting -buffer-deallocation -dump-pass-pipeline 2>&1 | FileCheck %s --check-prefix=PIPELINE
// RUN: bufferkit-opt %s -cse -buffer-deallocation -mlir-print-ir-before=buffer-deallocation -mlir-print-ir-after-all -mlir-print-ir-after-change -o %t 2>&1 | FileCheck %s --check-prefix=DUMP
// RUN: bufferkit-opt %s -buffer-deallocation -mlir-pass-statistics -mlir-timing -o %t 2>&1 | FileCheck %s --check-prefix=FIGURES
// RUN: bufferkit-opt %s -mlir-print-op-generic -mlir-print-debuginfo -mlir-print-local-scope -mlir-elide-elementsattrs-if-larger=2 | FileCheck %s --check-prefix=PRINT
// RUN: bufferkit-opt --help | FileCheck %s --check-prefix=HELP
// RUN: bufferkit-opt --plan-memory --help | FileCheck %s --check-prefix=OPTIONS

// CHECK: memref.load
// CHECK-NEXT: memref.dealloc

// PIPELINE: builtin.module(func.func(buffer-hoisting),buffer-deallocation{resolve=flag})

// DUMP-NOT: After CSE
// DUMP: // -----// IR Dump Before BufferDeallocation (buffer-deallocation) //----- //
// DUMP: // -----// IR Dump After BufferDeallocation (buffer-deallocation) //----- //
// DUMP: memref.dealloc

// FIGURES: (S) 1 frees
// FIGURES: Parser
// FIGURES: BufferDeallocation
// FIGURES: Total

// PRINT: dense_resource<__elided__>
// PRINT: "memref.alloc"{{.*}} loc("{{.*}}pipelines.mlir":{{[0-9]+}}:8)

// HELP: --bufferkit-pipeline
// HELP: --split-input-file[=MARKER]
// OPTIONS: workspace=call

memref.global @table : memref<3xi32> = dense<[1, 2, 3]>
func.func @f(%v: f32) -> f32 {
  %a = memref.alloc() : memref<f32>
  memref.store %v, %a[] : memref<f32>
  %r = memref.load %a[] : memref<f32>
  return %r : f32
}
