"""Adds calls to generated helper functions to a module, and numbers the places that can fail."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from bufferkit_passes.bindings import ir
from bufferkit_passes.locations import source_location
from bufferkit_passes.lowering.abi import RUNTIME_PREFIX, Site

HELPER_PREFIX = "bufferkit_helper_"


def symbol_name(op: ir.Operation) -> str:
    return op.attributes["sym_name"].value


def create(
    name: str, operands: Sequence[ir.Value], result: ir.Type | None = None, **attributes: object
) -> ir.Value:
    """Add an op at the current insertion point, and return its result if it has one."""
    op = ir.Operation.create(name, [] if result is None else [result], list(operands), attributes)
    return None if result is None else op.result


def index_constant(value: int) -> ir.Value:
    index = ir.IndexType.get()
    return create("arith.constant", [], index, value=ir.IntegerAttr.get(index, value))


def call(name: str, operands: Sequence[ir.Value | int], result: ir.Type | None = None) -> ir.Value:
    """Call a function. A Python integer is passed as an index."""
    values = [index_constant(each) if isinstance(each, int) else each for each in operands]
    return create("func.call", values, result, callee=ir.FlatSymbolRefAttr.get(name))


def cast(value: ir.Value, to: ir.Type) -> ir.Value:
    """The same bits under the type that lowering will give them, or the other way round."""
    return create("builtin.unrealized_conversion_cast", [value], to)


def after(op: ir.Operation, build: Callable[[], object]) -> None:
    """Insert what `build` creates after `op`, where LLVM 19 has no insertion point."""
    marker = ir.Operation.create("llvm.unreachable", ip=ir.InsertionPoint(op))
    marker.move_after(op)
    with ir.InsertionPoint(marker), op.location:
        build()
    marker.erase()


def replace_uses(op: ir.Operation, build: Callable[[ir.Value], ir.Value]) -> None:
    """Make the users of `op`'s result use what `build` makes of it instead."""
    uses = [(use.owner, use.operand_number) for use in op.result.uses]

    def rewire() -> None:
        replacement = build(op.result)
        for user, number in uses:
            user.operands[number] = replacement

    after(op, rewire)


class Editor:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.sites = [Site("", None)]  # Native code reads site 0 as "none".
        self._names: dict[Hashable, str] = {}
        self._pending: list[str] = []
        self._declared: set[str] = set()

    def site(self, op: ir.Operation, what: str) -> int:
        self.sites.append(Site(what, source_location(op.location)))
        return len(self.sites) - 1

    def helper(self, key: Hashable, define: Callable[[], str]) -> str:
        """The name of the helper for `key`. `define` gives its text from the parameters on."""
        if key not in self._names:
            name = self._names[key] = f"{HELPER_PREFIX}{len(self._names)}"
            self._pending.append(f"func.func private @{name}{define()}")
        return self._names[key]

    def runtime(self, name: str, parameters: int, *, returns: bool = False) -> str:
        """The name of a support function on words, which are typed `index` on this side."""
        if name not in self._declared:
            self._declared.add(name)
            signature = f"({', '.join(['index'] * parameters)}){' -> index' * returns}"
            self._pending.append(f"func.func private @{RUNTIME_PREFIX}{name}{signature}")
        return RUNTIME_PREFIX + name

    def runtime_call(self, name: str, *operands: str, result: str = "") -> str:
        """The text of a call to a support function."""
        callee = self.runtime(name, len(operands), returns=bool(result))
        types = f"({', '.join(['index'] * len(operands))}) -> {'index' if result else '()'}"
        return f"{result and result + ' = '}func.call @{callee}({', '.join(operands)}) : {types}"

    def finish(self) -> None:
        """Add the helpers to the module, which is valid again afterwards."""
        helpers = ir.Module.parse("\n".join(self._pending))
        for op in list(helpers.body.operations):
            self.module.body.append(op)
