"""The function that a host calls: it reads the arguments from a frame and writes the results there.

The frame is the call's state, then a slot for each argument, then one for each result. A buffer's
slot holds its descriptor, and a scalar's slot its bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.abi import ENTRY, Kind, State
from bufferkit_passes.lowering.checking import ARGUMENT_KIND, ARGUMENT_NAME
from bufferkit_passes.lowering.editor import cast, create, symbol_name
from bufferkit_passes.lowering.layouts import descriptor_type, descriptor_words, pointer_type

SCALAR_WORDS = 2


def slot_words(held: ir.Type) -> int:
    return descriptor_words(held.rank) if isinstance(held, ir.MemRefType) else SCALAR_WORDS


def slot_starts(types: Sequence[ir.Type]) -> list[int]:
    """The first word of each slot, and then the length of the frame."""
    return list(accumulate(map(slot_words, types), initial=len(State)))


def _lowered(held: ir.Type) -> ir.Type:
    if isinstance(held, ir.MemRefType):
        return ir.Type.parse(descriptor_type(held.rank, pointer_type(held)))
    if isinstance(held, ir.ComplexType):
        return ir.Type.parse(f"!llvm.struct<({held.element_type}, {held.element_type})>")
    if isinstance(held, ir.IndexType | ir.IntegerType):
        return ir.IntegerType.get_signless(getattr(held, "width", 64))
    return held


def add_entry(module: ir.Module, function: ir.Operation, read_only: Sequence[bool]) -> ir.Operation:
    """`read_only` says of each argument whether checked execution forbids writes to it."""
    signature = function.attributes["function_type"].value
    inputs, results = list(signature.inputs), list(signature.results)
    starts = slot_starts(inputs + results)
    pointer, word = ir.Type.parse("!llvm.ptr"), ir.IntegerType.get_signless(64)
    entry = ir.Operation.create(
        "func.func",
        attributes={
            "sym_name": ir.StringAttr.get(ENTRY),
            "function_type": ir.TypeAttr.get(ir.FunctionType.get([word], [])),
        },
        regions=1,
        loc=function.location,
        ip=ir.InsertionPoint(module.body),
    ).operation
    block = entry.regions[0].blocks.append(word)
    with ir.InsertionPoint(block), function.location:
        frame = create("llvm.inttoptr", [block.arguments[0]], pointer)
        slots = [
            create(
                "llvm.getelementptr",
                [frame],
                pointer,
                rawConstantIndices=ir.DenseI32ArrayAttr.get([start]),
                elem_type=ir.TypeAttr.get(word),
            )
            for start in starts[:-1]
        ]
        arguments = []
        for number, held in enumerate(inputs):
            arguments.append(cast(create("llvm.load", [slots[number]], _lowered(held)), held))
            kind = Kind.INPUT if read_only[number] else Kind.ARGUMENT
            marks = arguments[-1].owner.attributes
            marks[ARGUMENT_KIND] = ir.IntegerAttr.get(word, kind)
            marks[ARGUMENT_NAME] = ir.StringAttr.get(f"argument {number}")
        callee = {"callee": ir.FlatSymbolRefAttr.get(symbol_name(function))}
        returned = ir.Operation.create("func.call", results, arguments, callee).results
        for value, slot in zip(returned, slots[len(inputs) :], strict=True):
            create("llvm.store", [cast(value, _lowered(value.type)), slot])
        create("func.return", [])
    return entry
