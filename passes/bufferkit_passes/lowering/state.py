"""Hands each call's state down to the support code, in a module in the LLVM dialect.

The state is an added last argument of every function that needs it. Thread-local storage would be
simpler, but it does not link in the JIT and costs a C program a dependency.
"""

from __future__ import annotations

from collections import defaultdict

from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import attributes_of
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.abi import ENTRY, RUNTIME_PREFIX
from bufferkit_passes.lowering.editor import create, symbol_name
from bufferkit_passes.traversal import all_ops

_ALLOCATOR = {
    "_mlir_memref_to_llvm_alloc": f"{RUNTIME_PREFIX}allocate",
    "_mlir_memref_to_llvm_free": f"{RUNTIME_PREFIX}release",
}
_INDIRECT = ""


def is_defined(function: ir.Operation) -> bool:
    return len(function.regions[0].blocks) > 0


def _add_parameter(function: ir.Operation, word: ir.Type) -> None:
    attributes = function.attributes
    head = str(attributes["function_type"].value).removesuffix(")>")
    separator = "" if head.endswith("(") else ", "
    attributes["function_type"] = ir.TypeAttr.get(ir.Type.parse(f"{head}{separator}i64)>"))
    if "arg_attrs" in attributes:
        attributes["arg_attrs"] = ir.ArrayAttr.get([*attributes["arg_attrs"], ir.DictAttr.get({})])
    if is_defined(function):
        function.regions[0].blocks[0].add_argument(word, function.location)


def _add_operand(call: ir.Operation, callee: str, state: ir.Value) -> None:
    operands = [*call.operands, state]
    attributes = attributes_of(call)
    attributes.pop("arg_attrs", None)
    if "operandSegmentSizes" in attributes:
        attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([len(operands), 0])
    if callee in _ALLOCATOR:
        attributes["callee"] = ir.FlatSymbolRefAttr.get(_ALLOCATOR[callee])
        if str(operands[0].type).startswith("!llvm.ptr<"):  # The CPU has one memory space.
            with ir.InsertionPoint(call):
                operands[0] = create("llvm.addrspacecast", operands[:1], ir.Type.parse("!llvm.ptr"))
    types = [result.type for result in call.results]
    new = ir.Operation.create(
        "llvm.call", types, operands, attributes, loc=call.location, ip=ir.InsertionPoint(call)
    )
    for old_result, new_result in zip(call.results, new.results, strict=True):
        old_result.replace_all_uses_with(new_result)
    call.erase()


def _refuse_leftovers(ops: list[ir.Operation]) -> None:
    # A cast is left only because of some other op, which makes the better message.
    op = min(ops, key=lambda op: op.name == "builtin.unrealized_conversion_cast")
    types = ", ".join(dict.fromkeys(str(value.type) for value in (*op.operands, *op.results)))
    raise error_at(op, f"cannot compile '{op.name}'{types and ' on ' + types} for the CPU")


def thread_state(module: ir.Module) -> None:
    """Also refuses any op that was not lowered, since this visits them all."""
    functions: dict[str, ir.Operation] = {}
    calls: dict[str, list[tuple[str, ir.Operation]]] = defaultdict(list)
    address_taken, leftovers = [], []
    for top in module.body.operations:
        name = ""
        if top.operation.name == "llvm.func":
            functions[name := symbol_name(top)] = top.operation
        for op in all_ops(top.operation):
            op_name = op.name
            if op_name == "llvm.call":
                callee = op.attributes["callee"].value if "callee" in op.attributes else _INDIRECT
                calls[callee].append((name, op))
            elif op_name == "llvm.mlir.addressof":
                address_taken.append(op.attributes["global_name"].value)
            elif not op_name.startswith("llvm."):
                leftovers.append(op)
    if leftovers:
        _refuse_leftovers(leftovers)

    pending = [name for name in functions if name.startswith(RUNTIME_PREFIX) or name in _ALLOCATOR]
    pending += [name for name in address_taken if name in functions and is_defined(functions[name])]
    pending.append(_INDIRECT)
    needy: dict[str, None] = {}
    while pending:
        if (name := pending.pop()) not in needy and name != ENTRY:
            needy[name] = None
            pending += [caller for caller, _ in calls[name]]

    word = ir.IntegerType.get_signless(64)
    for name in needy.keys() & functions.keys():
        _add_parameter(functions[name], word)
        if name in _ALLOCATOR:
            functions[name].attributes["sym_name"] = ir.StringAttr.get(_ALLOCATOR[name])
    for callee in needy:
        for caller, call in calls[callee]:
            parameters = functions[caller].regions[0].blocks[0].arguments
            _add_operand(call, callee, parameters[len(parameters) - 1])
