// The heap and failure handling of a compiled program. support.py explains the shorthand.

llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {passthrough = ["returns_twice"]}
llvm.func @_longjmp(!llvm.ptr, i32) attributes {passthrough = ["noreturn"]}

// Ends the call. It never returns.
func.func @bufferkit_rt_fail(%fault: i64, %site: i64, %state: i64) {
  set %state.FAULT = %fault
  set %state.SITE = %site
  %jump = get %state.JUMP
  %target = llvm.inttoptr %jump : i64 to !llvm.ptr
  %value = arith.constant 1 : i32
  llvm.call @_longjmp(%target, %value) : (!llvm.ptr, i32) -> ()
  llvm.unreachable
}

func.func @bufferkit_rt_allocate(%size: i64, %state: i64) -> !llvm.ptr {
  %slack = arith.constant 96 : i64
  %padded = arith.addi %size, %slack : i64
  %limit = arith.constant 0x1000000000000 : i64
  %sane = arith.cmpi ult, %size, %limit : i64
  cf.cond_br %sane, ^ask, ^refuse
^ask:
  %pointer = llvm.call @malloc(%padded) : (i64) -> !llvm.ptr
  %raw = llvm.ptrtoint %pointer : !llvm.ptr to i64
  %given = arith.cmpi ne, %raw, %ZERO : i64
  cf.cond_br %given, ^link, ^refuse
^refuse:
  set %state.DETAIL_A = %size
  func.call @bufferkit_rt_fail(%OUT_OF_MEMORY, %ZERO, %state) : (i64, i64, i64) -> ()
  llvm.unreachable
^link:
  %beyond = arith.addi %raw, %slack : i64
  %mask = arith.subi %ZERO, %ALIGNMENT : i64
  %block = arith.andi %beyond, %mask : i64
  %next = get %state.BLOCKS
  %head = address %state.BLOCKS
  set %block.RAW = %raw
  set %block.SIZE = %size
  set %block.NEXT = %next
  set %block.BACK = %head
  set %state.BLOCKS = %block
  %has_next = arith.cmpi ne, %next, %ZERO : i64
  scf.if %has_next {
    %link = address %block.NEXT
    set %next.BACK = %link
  }
  %count = get %state.ALLOCATIONS
  %more = arith.addi %count, %ONE : i64
  set %state.ALLOCATIONS = %more
  %live = get %state.LIVE_BYTES
  %grown = arith.addi %live, %size : i64
  set %state.LIVE_BYTES = %grown
  %peak = get %state.PEAK_BYTES
  %higher = arith.maxsi %peak, %grown : i64
  set %state.PEAK_BYTES = %higher
  %buffer = llvm.inttoptr %block : i64 to !llvm.ptr
  return %buffer : !llvm.ptr
}

// The host frees results with this too, with no state: a block that outlived its call needs none.
func.func @bufferkit_rt_release(%buffer: !llvm.ptr, %state: i64) {
  %block = llvm.ptrtoint %buffer : !llvm.ptr to i64
  %present = arith.cmpi ne, %block, %ZERO : i64
  scf.if %present {
    %back = get %block.BACK
    %linked = arith.cmpi ne, %back, %ZERO : i64
    scf.if %linked {
      %next = get %block.NEXT
      set %back.ZERO = %next
      %has_next = arith.cmpi ne, %next, %ZERO : i64
      scf.if %has_next {
        set %next.BACK = %back
      }
      %size = get %block.SIZE
      %live = get %state.LIVE_BYTES
      %shrunk = arith.subi %live, %size : i64
      set %state.LIVE_BYTES = %shrunk
    }
    %raw = get %block.RAW
    %pointer = llvm.inttoptr %raw : i64 to !llvm.ptr
    llvm.call @free(%pointer) : (!llvm.ptr) -> ()
  }
  return
}

func.func @bufferkit_rt_weight(%offset: i64, %state: i64) -> !llvm.ptr {
  %weights = get %state.WEIGHTS
  %base = llvm.inttoptr %weights : i64 to !llvm.ptr
  %weight = llvm.getelementptr %base[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  return %weight : !llvm.ptr
}

// Runs `entry` and returns its fault, or 0. What is still allocated is freed after a fault, and
// otherwise belongs to the host.
func.func @bufferkit_rt_guard(%entry: !llvm.ptr, %state: i64) -> i64 {
  %words = arith.constant 128 : i64
  %target = llvm.alloca %words x i64 {alignment = 16} : (i64) -> !llvm.ptr
  %jump = llvm.ptrtoint %target : !llvm.ptr to i64
  set %state.JUMP = %jump
  %jumped = llvm.call @_setjmp(%target) : (!llvm.ptr) -> i32
  %failed = arith.trunci %jumped : i32 to i1
  cf.cond_br %failed, ^sweep, ^run
^run:
  llvm.call %entry(%state) : !llvm.ptr, (i64) -> ()
  cf.br ^sweep
^sweep:
  %fault = get %state.FAULT
  %first = get %state.BLOCKS
  cf.br ^test(%first : i64)
^test(%block: i64):
  %more = arith.cmpi ne, %block, %ZERO : i64
  cf.cond_br %more, ^detach, ^done
^detach:
  %next = get %block.NEXT
  set %block.BACK = %ZERO
  %discard = arith.cmpi ne, %fault, %ZERO : i64
  scf.if %discard {
    %buffer = llvm.inttoptr %block : i64 to !llvm.ptr
    func.call @bufferkit_rt_release(%buffer, %state) : (!llvm.ptr, i64) -> ()
  }
  cf.br ^test(%next : i64)
^done:
  return %fault : i64
}
