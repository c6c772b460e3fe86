// Checked execution: a record for each buffer, and the tests made against it.
// Records are never reused, so a stale handle still tells where its buffer was made and freed.

llvm.func @realloc(!llvm.ptr, i64) -> !llvm.ptr

func.func private @blame(%fault: i64, %handle: i64, %site: i64, %state: i64) {
  set %state.CULPRIT = %handle
  func.call @bufferkit_rt_fail(%fault, %site, %state) : (i64, i64, i64) -> ()
  llvm.unreachable
}

func.func private @blame_if(%wrong: i1, %fault: i64, %handle: i64, %site: i64, %state: i64) {
  scf.if %wrong {
    func.call @blame(%fault, %handle, %site, %state) : (i64, i64, i64, i64) -> ()
  }
  return
}

func.func private @record_of(%handle: i64, %site: i64, %state: i64) -> i64 {
  %number = arith.subi %handle, %HANDLE_BASE : i64
  %count = get %state.RECORD_COUNT
  %stray = arith.cmpi uge, %number, %count : i64
  func.call @blame_if(%stray, %NOT_A_BUFFER, %ZERO, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  %records = get %state.RECORDS
  %offset = arith.muli %number, %RECORD_BYTES : i64
  %record = arith.addi %records, %offset : i64
  return %record : i64
}

// Adds `count` records, and returns the handle of the first.
func.func @bufferkit_rt_reserve(%count: i64, %state: i64) -> i64 {
  %used = get %state.RECORD_COUNT
  %capacity = get %state.RECORD_CAPACITY
  %needed = arith.addi %used, %count : i64
  %full = arith.cmpi ugt, %needed, %capacity : i64
  scf.if %full {
    %doubled = arith.addi %needed, %needed : i64
    %bytes = arith.muli %doubled, %RECORD_BYTES : i64
    %old = get %state.RECORDS
    %from = llvm.inttoptr %old : i64 to !llvm.ptr
    %to = llvm.call @realloc(%from, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
    %new = llvm.ptrtoint %to : !llvm.ptr to i64
    %refused = arith.cmpi eq, %new, %ZERO : i64
    set %state.DETAIL_A = %bytes
    func.call @blame_if(%refused, %OUT_OF_MEMORY, %ZERO, %ZERO, %state) : (i1, i64, i64, i64, i64) -> ()
    set %state.RECORDS = %new
    set %state.RECORD_CAPACITY = %doubled
  }
  scf.for %number = %used to %needed step %ONE : i64 {
    %records = get %state.RECORDS
    %offset = arith.muli %number, %RECORD_BYTES : i64
    %record = arith.addi %records, %offset : i64
    set %record.KIND = %ZERO
  }
  set %state.RECORD_COUNT = %needed
  %handle = arith.addi %used, %HANDLE_BASE : i64
  return %handle : i64
}

// Describes a new buffer, in the record `reserved` unless that is 0, and returns its handle.
func.func @bufferkit_rt_track(%reserved: i64, %kind: i64, %owner: i64, %begin: i64, %end: i64,
                              %site: i64, %state: i64) -> i64 {
  %fresh = arith.cmpi eq, %reserved, %ZERO : i64
  %handle = scf.if %fresh -> i64 {
    %added = func.call @bufferkit_rt_reserve(%ONE, %state) : (i64, i64) -> i64
    scf.yield %added : i64
  } else {
    scf.yield %reserved : i64
  }
  %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
  set %record.KIND = %kind
  set %record.BEGIN = %begin
  set %record.END = %end
  set %record.BORN = %site
  set %record.DIED = %ZERO
  set %record.OWNER = %owner
  %on_stack = arith.cmpi eq, %kind, %STACK : i64
  scf.if %on_stack {
    %older = get %state.STACK_RECORDS
    set %record.OLDER = %older
    set %state.STACK_RECORDS = %handle
  }
  %planned = arith.cmpi eq, %kind, %PLANNED : i64
  scf.if %planned {
    %older = get %state.PLANNED_RECORDS
    set %record.OLDER = %older
    set %state.PLANNED_RECORDS = %handle
  }
  // A read of memory that was never written then gives the same odd value on every run.
  %on_heap = arith.cmpi eq, %kind, %HEAP : i64
  %undefined = arith.ori %on_heap, %on_stack : i1
  scf.if %undefined {
    %start = llvm.inttoptr %begin : i64 to !llvm.ptr
    %size = arith.subi %end, %begin : i64
    %pattern = arith.constant 0xCD : i8
    "llvm.intr.memset"(%start, %pattern, %size) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  }
  return %handle : i64
}

func.func @bufferkit_rt_check_indices(%handle: i64, %axis: i64, %first: i64, %last: i64,
                                      %extent: i64, %site: i64, %state: i64) {
  %first_outside = arith.cmpi uge, %first, %extent : i64
  %last_outside = arith.cmpi uge, %last, %extent : i64
  %outside = arith.ori %first_outside, %last_outside : i1
  scf.if %outside {
    %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
    %index = arith.select %first_outside, %first, %last : i64
    set %state.DETAIL_A = %index
    set %state.DETAIL_B = %axis
    set %state.DETAIL_C = %extent
    func.call @blame(%BAD_INDEX, %handle, %site, %state) : (i64, i64, i64, i64) -> ()
  }
  return
}

func.func @bufferkit_rt_check_bytes(%handle: i64, %low: i64, %high: i64, %access: i64,
                                    %site: i64, %state: i64) {
  %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
  %died = get %record.DIED
  %dead = arith.cmpi ne, %died, %ZERO : i64
  %touches = arith.cmpi ne, %access, %VIEW : i64
  %stale = arith.andi %dead, %touches : i1
  func.call @blame_if(%stale, %USE_AFTER_FREE, %handle, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  %begin = get %record.BEGIN
  %end = get %record.END
  %before = arith.cmpi ult, %low, %begin : i64
  %after = arith.cmpi ugt, %high, %end : i64
  %wrapped = arith.cmpi ugt, %low, %high : i64
  %beside = arith.ori %before, %after : i1
  %outside = arith.ori %beside, %wrapped : i1
  scf.if %outside {
    set %state.DETAIL_A = %low
    set %state.DETAIL_B = %high
    func.call @blame(%BAD_ADDRESS, %handle, %site, %state) : (i64, i64, i64, i64) -> ()
  }
  %kind = get %record.KIND
  %frozen = arith.cmpi uge, %kind, %CONSTANT : i64
  %writes = arith.cmpi eq, %access, %WRITE : i64
  %forbidden = arith.andi %frozen, %writes : i1
  func.call @blame_if(%forbidden, %READ_ONLY, %handle, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  %planned = arith.cmpi eq, %kind, %PLANNED : i64
  scf.if %planned {
    %arena = get %record.OWNER
    func.call @bufferkit_rt_check_bytes(%arena, %low, %high, %access, %site, %state) : (i64, i64, i64, i64, i64, i64) -> ()
  }
  return
}

func.func @bufferkit_rt_check_free(%handle: i64, %site: i64, %state: i64) {
  %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
  %kind = get %record.KIND
  %foreign = arith.cmpi ne, %kind, %HEAP : i64
  func.call @blame_if(%foreign, %BAD_FREE, %handle, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  %died = get %record.DIED
  %dead = arith.cmpi ne, %died, %ZERO : i64
  func.call @blame_if(%dead, %DOUBLE_FREE, %handle, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  set %record.DIED = %site
  %block = get %record.OWNER
  %buffer = llvm.inttoptr %block : i64 to !llvm.ptr
  func.call @bufferkit_rt_release(%buffer, %state) : (!llvm.ptr, i64) -> ()
  return
}

// Fails unless the stack has room for `bytes` more. Returns a mark for `leave_scope`.
func.func @bufferkit_rt_enter_scope(%bytes: i64, %site: i64, %state: i64) -> i64 {
  %probe = llvm.alloca %ONE x i8 : (i64) -> !llvm.ptr
  %here = llvm.ptrtoint %probe : !llvm.ptr to i64
  %limit = get %state.STACK_LIMIT
  %room = arith.subi %here, %limit : i64
  %exhausted = arith.cmpi slt, %room, %ZERO : i64
  %too_large = arith.cmpi ugt, %bytes, %room : i64
  %overflows = arith.ori %exhausted, %too_large : i1
  func.call @blame_if(%overflows, %STACK_OVERFLOW, %ZERO, %site, %state) : (i1, i64, i64, i64, i64) -> ()
  %mark = get %state.STACK_RECORDS
  return %mark : i64
}

func.func @bufferkit_rt_leave_scope(%mark: i64, %site: i64, %state: i64) {
  cf.br ^test
^test:
  %handle = get %state.STACK_RECORDS
  %inside = arith.cmpi ne, %handle, %mark : i64
  cf.cond_br %inside, ^end, ^done
^end:
  %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
  set %record.DIED = %site
  %older = get %record.OLDER
  set %state.STACK_RECORDS = %older
  cf.br ^test
^done:
  return
}

// Ends the life of each planned buffer that has a byte in [low, high) and is newer than the arena.
// That may be a callee's frame, itself a planned buffer, which lives on.
func.func @bufferkit_rt_retire(%arena: i64, %low: i64, %high: i64, %site: i64, %state: i64) {
  %head = address %state.PLANNED_RECORDS
  cf.br ^test(%head : i64)
^test(%link: i64):
  %handle = get %link.ZERO
  %any = arith.cmpi ne, %handle, %ZERO : i64
  %newer = arith.cmpi ne, %handle, %arena : i64
  %more = arith.andi %any, %newer : i1
  cf.cond_br %more, ^compare, ^done
^compare:
  %record = func.call @record_of(%handle, %site, %state) : (i64, i64, i64) -> i64
  %begin = get %record.BEGIN
  %end = get %record.END
  %from = arith.maxui %begin, %low : i64
  %to = arith.minui %end, %high : i64
  %overlaps = arith.cmpi ult, %from, %to : i64
  %onward = address %record.OLDER
  cf.cond_br %overlaps, ^retire, ^test(%onward : i64)
^retire:
  set %record.DIED = %site
  %older = get %record.OLDER
  set %link.ZERO = %older
  cf.br ^test(%link : i64)
^done:
  return
}
