// Functions that upstream's lowering or LLVM's code generator call and libc lacks.

// Copies between two unranked buffers. Each argument points to a rank and a descriptor.
func.func @memrefCopy(%element: i64, %source: i64, %target: i64) {
  %rank = get %source.ZERO
  %from = get %source.ONE
  %to = get %target.ONE
  %two = arith.constant 2 : i64
  %sizes = arith.constant 3 : i64
  %count = scf.for %axis = %ZERO to %rank step %ONE iter_args(%product = %ONE) -> i64 : i64 {
    %size_word = arith.addi %sizes, %axis : i64
    %size = get %from.size_word
    %next = arith.muli %product, %size : i64
    scf.yield %next : i64
  }
  scf.for %position = %ZERO to %count step %ONE : i64 {
    %from_offset = get %from.two
    %to_offset = get %to.two
    %at:3 = scf.for %done = %ZERO to %rank step %ONE
        iter_args(%rest = %position, %read = %from_offset, %write = %to_offset) -> (i64, i64, i64) : i64 {
      %left = arith.subi %rank, %done : i64
      %size_word = arith.addi %two, %left : i64
      %stride_word = arith.addi %size_word, %rank : i64
      %size = get %from.size_word
      %from_stride = get %from.stride_word
      %to_stride = get %to.stride_word
      %index = arith.remui %rest, %size : i64
      %outer = arith.divui %rest, %size : i64
      %from_step = arith.muli %index, %from_stride : i64
      %to_step = arith.muli %index, %to_stride : i64
      %next_read = arith.addi %read, %from_step : i64
      %next_write = arith.addi %write, %to_step : i64
      scf.yield %outer, %next_read, %next_write : i64, i64, i64
    }
    %from_base = get %from.ONE
    %to_base = get %to.ONE
    %from_bytes = arith.muli %at#1, %element : i64
    %to_bytes = arith.muli %at#2, %element : i64
    %from_address = arith.addi %from_base, %from_bytes : i64
    %to_address = arith.addi %to_base, %to_bytes : i64
    %from_pointer = llvm.inttoptr %from_address : i64 to !llvm.ptr
    %to_pointer = llvm.inttoptr %to_address : i64 to !llvm.ptr
    "llvm.intr.memmove"(%to_pointer, %from_pointer, %element) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  return
}

// Rounds to nearest, ties to even. The result is returned in the low half of a float register.
func.func @__truncsfbf2(%value: f32) -> f32 {
  %bits = arith.bitcast %value : f32 to i32
  %sixteen = arith.constant 16 : i32
  %low_bit = arith.constant 1 : i32
  %below_half = arith.constant 0x7FFF : i32
  %quiet = arith.constant 0x7FC0 : i32
  %kept = arith.shrui %bits, %sixteen : i32
  %odd = arith.andi %kept, %low_bit : i32
  %bias = arith.addi %below_half, %odd : i32
  %biased = arith.addi %bits, %bias : i32
  %rounded = arith.shrui %biased, %sixteen : i32
  %is_nan = arith.cmpf uno, %value, %value : f32
  %half = arith.select %is_nan, %quiet, %rounded : i32
  %result = arith.bitcast %half : i32 to f32
  return %result : f32
}

func.func @__truncdfbf2(%value: f64) -> f32 {
  %single = arith.truncf %value : f64 to f32
  %result = func.call @__truncsfbf2(%single) : (f32) -> f32
  return %result : f32
}
