"""Instruments a buffer program for checked execution. It uses no analysis: it watches the run.

Wherever a buffer comes into being, its allocated pointer is replaced by the handle of a record
(see checks.mlir). Every view carries that word along, so each access and each free finds the
record of the very buffer that it came from, even when the address has been given out again.
Requires that affine ops, clones and reallocs are lowered, and `linalg` ops are generic.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.abi import HANDLE_BASE, Access, Kind
from bufferkit_passes.lowering.assertions import assertion_helper
from bufferkit_passes.lowering.check_helpers import CheckHelpers
from bufferkit_passes.lowering.editor import (
    Editor,
    after,
    call,
    create,
    index_constant,
    replace_uses,
    symbol_name,
)
from bufferkit_passes.lowering.indexing import input_count
from bufferkit_passes.lowering.layouts import element_bytes, is_strided
from bufferkit_passes.ops import PLANNED
from bufferkit_passes.planning.poison import POISON

_PIN = "bufferkit_pin"
_LARGE_STACK_BYTES = 64 * 1024
ARGUMENT_KIND = "bufferkit.argument_kind"
ARGUMENT_NAME = "bufferkit.argument_name"

# For ops on one element or vector: the position of the buffer, which its indices follow.
_ELEMENT_ACCESSES = {
    "memref.load": (0, Access.READ),
    "memref.store": (1, Access.WRITE),
    "memref.atomic_rmw": (1, Access.WRITE),
    "memref.generic_atomic_rmw": (0, Access.WRITE),
    "vector.load": (0, Access.READ),
    "vector.store": (1, Access.WRITE),
}
_LANE_ACCESSES = {
    "vector.maskedload": Access.READ,
    "vector.maskedstore": Access.WRITE,
    "vector.gather": Access.READ,
    "vector.scatter": Access.WRITE,
    "vector.expandload": Access.READ,
    "vector.compressstore": Access.WRITE,
}
_DIVISIONS = {f"arith.{name}{sign}i" for name in ("div", "rem", "ceildiv") for sign in "su"} | {
    "arith.floordivsi"
}


def _plus(left: ir.Value, right: ir.Value | int) -> ir.Value:
    right = index_constant(right) if isinstance(right, int) else right
    return create("arith.addi", [left, right], left.type)


def _is_ranked(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType) and is_strided(value.type)


def _move_to_own_block(alloca: ir.Operation) -> None:
    """In a function's first block, LLVM would take the memory before any check could run."""
    region = ir.Operation.create("scf.execute_region", [alloca.result.type], regions=1)
    alloca.result.replace_all_uses_with(region.result)
    with ir.InsertionPoint(region.regions[0].blocks.append()):
        end = ir.Operation.create("scf.yield", operands=[alloca.result])
    alloca.move_before(end)


class _Checker:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.helpers = CheckHelpers(editor)
        top_level = [op.operation for op in editor.module.body.operations]
        self.globals = {
            symbol_name(op): (number, op)
            for number, op in enumerate(op for op in top_level if op.name == "memref.global")
        }
        self.poisons = any(op.name == "func.func" and symbol_name(op) == POISON for op in top_level)
        self.erased: list[ir.Operation] = []
        self.scopes: dict[ir.Operation, bool] = {}  # whether each has stack buffers

    def visit(self, op: ir.Operation) -> None:
        name = op.name
        if name in _ELEMENT_ACCESSES:
            self.element_access(op, *_ELEMENT_ACCESSES[name])
        elif name in _LANE_ACCESSES:
            self.lane_access(op, _LANE_ACCESSES[name])
        elif name in _DIVISIONS:
            self.division(op)
        elif handler := _HANDLERS.get(name):
            handler(self, op)

    def track(self, op: ir.Operation, kind: Kind, site: int, reserved: int = 0) -> None:
        if _is_ranked(op.result):
            replace_uses(op, partial(self.helpers.track, kind=kind, site=site, reserved=reserved))

    def check(self, op: ir.Operation, buffer: ir.Value, access: Access) -> None:
        """Check an access to all of `buffer`."""
        if _is_ranked(buffer):
            self.helpers.check_whole(buffer, access, self.editor.site(op, access.name.lower()))

    def check_box(
        self,
        op: ir.Operation,
        buffer: ir.Value,
        first: Sequence[ir.Value],
        last: Sequence[ir.Value],
        access: Access,
    ) -> None:
        if _is_ranked(buffer):
            site = self.editor.site(op, access.name.lower())
            self.helpers.check_box(buffer, first, last, access, site)

    def alloc(self, op: ir.Operation) -> None:
        self.track(op, Kind.HEAP, self.editor.site(op, str(op.result.type)))

    def alloca(self, op: ir.Operation) -> None:
        buffer = op.result.type
        site = self.editor.site(op, str(buffer))
        size = index_constant(element_bytes(buffer.element_type))
        dynamic = iter(op.operands)
        for extent in buffer.shape:
            factor = next(dynamic) if extent == DYNAMIC else index_constant(extent)
            size = create("arith.muli", [size, factor], size.type)
        self.enter_scope(size, site)
        self.track(op, Kind.STACK, site)
        static_extents = (extent for extent in buffer.shape if extent != DYNAMIC)
        if math.prod(static_extents) * element_bytes(buffer.element_type) > _LARGE_STACK_BYTES:
            _move_to_own_block(op)
        self.scopes[self.scope_of(op, "func.func", "memref.alloca_scope")] = True

    def get_global(self, op: ir.Operation) -> None:
        name = op.attributes["name"].value
        number, definition = self.globals[name]
        kind = Kind.CONSTANT if "constant" in definition.attributes else Kind.GLOBAL
        self.track(op, kind, self.editor.site(definition, f"@{name}"), HANDLE_BASE + number)

    def argument(self, op: ir.Operation) -> None:
        if ARGUMENT_KIND in op.attributes:
            site = self.editor.site(op, op.attributes[ARGUMENT_NAME].value)
            self.track(op, Kind(op.attributes[ARGUMENT_KIND].value), site)

    def view(self, op: ir.Operation) -> None:
        after(op, lambda: self.check(op, op.result, Access.VIEW))
        # A view marked "result" is all of an allocation, which its holder will free.
        if (
            self.poisons
            and PLANNED in op.attributes
            and isinstance(op.attributes[PLANNED], ir.UnitAttr)
        ):
            self.track(op, Kind.PLANNED, self.editor.site(op, str(op.result.type)))

    def subview(self, op: ir.Operation) -> None:
        static = [list(op.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")]
        if len(op.operands) == 1 and all(
            0 <= offset <= offset + (size - 1) * stride < extent
            for offset, size, stride, extent in zip(*static, op.operands[0].type.shape, strict=True)
        ):
            return
        dynamic = iter(list(op.operands)[1:])
        offsets, sizes, strides = (
            [next(dynamic) if n == DYNAMIC else index_constant(n) for n in numbers]
            for numbers in static
        )
        last = [
            _plus(offset, create("arith.muli", [_plus(size, -1), stride], size.type))
            for offset, size, stride in zip(offsets, sizes, strides, strict=True)
        ]
        self.check_box(op, op.operands[0], offsets, last, Access.VIEW)

    def dealloc(self, op: ir.Operation) -> None:
        self.helpers.free(op.operands[0], self.editor.site(op, "free"))
        self.erased.append(op)

    def unranked_copy(self, op: ir.Operation) -> None:
        for buffer, access in zip(op.operands, (Access.READ, Access.WRITE), strict=True):
            self.helpers.check_alive(buffer, access, self.editor.site(op, access.name.lower()))

    def generic(self, op: ir.Operation) -> None:
        inputs = input_count(op)
        for number, operand in enumerate(op.operands):
            self.check(op, operand, Access.READ if number < inputs else Access.WRITE)

    def element_access(self, op: ir.Operation, position: int, access: Access) -> None:
        buffer, *first = list(op.operands)[position:]
        last = list(first)
        moved = (op.operands[0] if position else op.result).type
        if isinstance(moved, ir.VectorType) and moved != buffer.type.element_type:
            for axis, extent in enumerate(moved.shape, len(first) - moved.rank):
                last[axis] = _plus(first[axis], extent - 1)
        self.check_box(op, buffer, first, last, access)

    def lane_access(self, op: ir.Operation, access: Access) -> None:
        buffer, *rest = op.operands
        if _is_ranked(buffer):
            rank = buffer.type.rank
            site = self.editor.site(op, access.name.lower())
            self.helpers.check_lanes(op.name, buffer, rest[:rank], rest[rank:], access, site)

    def division(self, op: ir.Operation) -> None:
        """The processor traps on these, which would end the process."""
        dividend, divisor = op.operands
        scalar = divisor.type
        if not isinstance(scalar, ir.IntegerType | ir.IndexType):
            return
        is_signed = op.name.endswith("si")

        def define() -> str:
            lowest = -(2 ** (getattr(scalar, "width", 64) - 1))
            fail = f"func.call @{assertion_helper(self.editor)}"
            return f"""(%dividend: {scalar}, %divisor: {scalar}, %site: index) {{
              %zero = arith.constant 0 : {scalar}
              %minus_one = arith.constant -1 : {scalar}
              %lowest = arith.constant {lowest} : {scalar}
              %unsigned = arith.constant {str(not is_signed).lower()}
              %divides = arith.cmpi ne, %divisor, %zero : {scalar}
              %negates_not = arith.cmpi ne, %divisor, %minus_one : {scalar}
              %has_negation = arith.cmpi ne, %dividend, %lowest : {scalar}
              %signed_fits = arith.ori %negates_not, %has_negation : i1
              %fits = arith.ori %signed_fits, %unsigned : i1
              %defined = arith.andi %divides, %fits : i1
              {fail}(%defined, %site) : (i1, index) -> ()
              return
            }}"""

        site = self.editor.site(op, "division by zero, or of the lowest integer by -1")
        call(self.editor.helper((scalar, is_signed), define), [dividend, divisor, site])

    def function_call(self, op: ir.Operation) -> None:
        if op.name == "func.call" and op.attributes["callee"].value == POISON:
            site = self.editor.site(op, "retire")
            after(op, lambda: self.helpers.retire(op.operands[0], site))
        elif op.name != "func.call" or not op.attributes["callee"].value.startswith("bufferkit_"):
            self.scopes.setdefault(self.scope_of(op, "func.func"), False)

    @staticmethod
    def scope_of(op: ir.Operation, *names: str) -> ir.Operation:
        while op.name not in names:
            op = op.parent
        return op

    def enter_scope(self, size: ir.Value | int, site: int) -> ir.Value:
        enter = self.editor.runtime("enter_scope", 2, returns=True)
        return call(enter, [size, site], ir.IndexType.get())

    def watch_stack(self, scope: ir.Operation, has_buffers: bool) -> None:
        blocks = list(scope.regions[0].blocks)
        with ir.InsertionPoint.at_block_begin(blocks[0]), scope.location:
            mark = self.enter_scope(0, self.editor.site(scope, "call"))
        for block in blocks if has_buffers else ():
            last = block.operations[len(block.operations) - 1].operation
            if last.name in ("func.return", "memref.alloca_scope.return"):
                with ir.InsertionPoint(last), last.location:
                    call(self.editor.runtime("leave_scope", 2), [mark, self.editor.site(last, "")])

    def run(self, ops: list[ir.Operation], entry: ir.Operation) -> None:
        for op in ops:
            if op.name in _WATCHED:
                with ir.InsertionPoint(op), op.location:
                    self.visit(op)
        for op in self.erased:
            op.erase()
        for scope, has_buffers in self.scopes.items():
            self.watch_stack(scope, has_buffers)
        with ir.InsertionPoint.at_block_begin(entry.regions[0].blocks[0]):
            reserve = self.editor.runtime("reserve", 1, returns=True)
            call(reserve, [len(self.globals)], ir.IndexType.get())


_HANDLERS = {
    "builtin.unrealized_conversion_cast": _Checker.argument,
    "func.call": _Checker.function_call,
    "func.call_indirect": _Checker.function_call,
    "linalg.generic": _Checker.generic,
    "memref.alloc": _Checker.alloc,
    "memref.alloca": _Checker.alloca,
    "memref.copy": _Checker.unranked_copy,
    "memref.dealloc": _Checker.dealloc,
    "memref.get_global": _Checker.get_global,
    "memref.subview": _Checker.subview,
    "memref.view": _Checker.view,
}
_WATCHED = {*_HANDLERS, *_ELEMENT_ACCESSES, *_LANE_ACCESSES, *_DIVISIONS}
_PINNED = {
    *(f"memref.{name}" for name in ("alloc", "alloca", "load", "realloc", "subview", "view")),
    *(f"vector.{name}" for name in ("load", "mask", "transfer_read")),
    *_LANE_ACCESSES,
    *_DIVISIONS,
    "affine.load",
    "bufferization.clone",
}


def pin_watched_values(ops: list[ir.Operation]) -> None:
    """Give each a use, lest the first steps of lowering drop an unused leak or a bad read."""
    for op in ops:
        if op.name in _PINNED and op.parent.name not in ("vector.mask", "linalg.generic"):
            after(op, partial(call, _PIN, list(op.results)))


def is_pin(op: ir.Operation) -> bool:
    return op.name == "func.call" and op.attributes["callee"].value == _PIN


def add_checks(editor: Editor, ops: list[ir.Operation], entry: ir.Operation) -> None:
    """Instrument `ops`. `entry` is the function that the host calls."""
    _Checker(editor).run(ops, entry)
