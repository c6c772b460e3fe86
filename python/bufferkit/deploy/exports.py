"""Writes the functions that the header declares. They fill in a frame and call the entry."""

from __future__ import annotations

from collections.abc import Sequence

from bufferkit.deploy.interface import Interface, Port, Status
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.lowering.abi import (
    ALIGNMENT,
    ENTRY,
    RUNTIME_PREFIX,
    WORD,
    Block,
    Fault,
    State,
)
from bufferkit_passes.lowering.kernels.writer import Size, Writer

WEIGHTS = "bufferkit_weights"


class _Function(Writer):
    """Pointers and extents are all of type `index`, which C passes in the same way."""

    def pointer(self, address: Size) -> str:
        word = self.let(f"arith.index_cast {self.index(address)} : index to i64")
        return self.let(f"llvm.inttoptr {word} : i64 to !llvm.ptr")

    def address(self, pointer: str) -> str:
        word = self.let(f"llvm.ptrtoint {pointer} : !llvm.ptr to i64")
        return self.let(f"arith.index_cast {word} : i64 to index")

    def word(self, base: Size, number: int) -> Size:
        return self.add(base, number * WORD)

    def load(self, address: Size) -> str:
        word = self.let(f"llvm.load {self.pointer(address)} : !llvm.ptr -> i64")
        return self.let(f"arith.index_cast {word} : i64 to index")

    def store(self, value: Size, address: Size) -> None:
        word = self.let(f"arith.index_cast {self.index(value)} : index to i64")
        self.emit(f"llvm.store {word}, {self.pointer(address)} : i64, !llvm.ptr")

    def copy(self, source: Size, target: Size, size: int) -> None:
        operands = f"{self.pointer(target)}, {self.pointer(source)}"
        operands += f", {self.let(f'arith.constant {size} : i64')}"
        types = "(!llvm.ptr, !llvm.ptr, i64) -> ()"
        self.emit(f'"llvm.intr.memcpy"({operands}) <{{isVolatile = false}}> : {types}')

    def return_if(self, predicate: str, left: Size, right: Size, status: Size) -> None:
        test = self.let(f"arith.cmpi {predicate}, {self.index(left)}, {self.index(right)} : index")
        code = self.let(f"arith.index_cast {self.index(status)} : index to i32")
        label = f"^after_{test[1:]}"
        self.emit(f"cf.cond_br {test}, ^leave({code} : i32), {label}\n{label}:")

    def define(self, name: str, parameters: Sequence[str], result: str = "") -> str:
        typed = ", ".join(f"%arg_{each}: index" for each in parameters)
        return f"func.func @{name}({typed}){result and ' -> ' + result} {{\n{self.text()[0]}\n}}"


def _describe(code: _Function, frame: Size, port: Port) -> None:
    """Put an argument in its slot."""
    slot, address = code.word(frame, port.word), f"%arg_{port.name}"
    if not port.is_buffer:
        code.copy(address, slot, port.nbytes)
        return
    # C has no way to say how large a pool is, so the caller is trusted.
    given: list[Size] = [2**62] if port.size_function else [f"%arg_{each}" for each in port.extents]
    sizes: list[Size] = [given.pop(0) if size == DYNAMIC else size for size in port.shape]
    strides: list[Size] = [1] * len(sizes)
    for axis in reversed(range(1, len(sizes))):
        strides[axis - 1] = code.multiply(strides[axis], sizes[axis])
    fields: list[Size] = [0, address, 0, *sizes, *strides]
    for number, value in enumerate(fields):
        code.store(value, code.word(slot, number))


def _hand_over(code: _Function, frame: Size, port: Port) -> None:
    """Move a result from its slot to the caller."""
    slot, address = code.word(frame, port.word), f"%arg_{port.name}"
    if not port.is_buffer:
        code.copy(slot, address, port.nbytes)
        return
    block, data = code.load(slot), code.load(code.word(slot, 1))
    raw = code.load(code.word(block, Block.RAW))
    if port.is_static:
        code.copy(data, address, port.nbytes)
        code.emit(f"llvm.call @free({code.pointer(raw)}) : (!llvm.ptr) -> ()")
    else:
        code.store(raw, code.word(data, Block.RAW))  # An over-aligned buffer lies further in.
        code.store(data, address)
        code.copy(code.word(slot, 3), f"{address}_shape", len(port.shape) * WORD)


def _run(interface: Interface, prefix: str) -> str:
    code = _Function()
    ports = interface.inputs + interface.outputs + interface.pools
    may_be_empty = {
        port.name
        for port in ports
        if not port.is_returned and (not port.is_static or not port.nbytes)
    }
    for c_type, name in interface.parameters():
        if not c_type.endswith("*"):
            code.return_if("slt", f"%arg_{name}", 0, Status.BAD_ARGUMENT)
        elif name not in may_be_empty and (name != "weights" or interface.weights_bytes):
            code.return_if("eq", f"%arg_{name}", 0, Status.BAD_ARGUMENT)
    alignments = {pool.name: pool.alignment for pool in interface.pools}
    for name, alignment in (
        alignments | {"weights": ALIGNMENT} if interface.maps_weights else alignments
    ).items():
        code.return_if("ne", code.remainder(f"%arg_{name}", alignment), 0, Status.BAD_ARGUMENT)

    code.at_entry(f"%words = arith.constant {interface.frame_words} : i64")
    code.at_entry("%frame = llvm.alloca %words x i64 {alignment = 16} : (i64) -> !llvm.ptr")
    frame = code.address("%frame")
    for field in State:
        code.store(0, code.word(frame, field))
    if interface.maps_weights:
        code.store("%arg_weights", code.word(frame, State.WEIGHTS))
    elif interface.weights_bytes:
        embedded = code.let(f"llvm.mlir.addressof @{prefix}{WEIGHTS} : !llvm.ptr")
        code.store(code.address(embedded), code.word(frame, State.WEIGHTS))
    for port in ports:
        if not port.is_returned and not port.place:
            _describe(code, frame, port)

    entry = code.let(f"llvm.mlir.addressof @{prefix}{ENTRY} : !llvm.ptr")
    state = code.let(f"arith.index_cast {frame} : index to i64")
    code.let(
        f"llvm.call @{prefix}{RUNTIME_PREFIX}guard({entry}, {state}) : (!llvm.ptr, i64) -> i64"
    )
    fault, site = (code.load(code.word(frame, field)) for field in (State.FAULT, State.SITE))
    code.return_if("eq", fault, Fault.OUT_OF_MEMORY, Status.OUT_OF_MEMORY)
    code.return_if("ne", fault, 0, code.add(site, Status.FAILED - 1))
    for port in interface.outputs:
        if port.is_returned:
            _hand_over(code, frame, port)
    code.emit(f"return {code.let(f'arith.constant {Status.OK} : i32')} : i32")
    code.emit("^leave(%status: i32):\nreturn %status : i32")
    return code.define(f"{interface.name}_run", [name for _, name in interface.parameters()], "i32")


def _free(interface: Interface) -> str:
    code = _Function()
    code.emit(f"scf.if {code.let(f'arith.cmpi ne, %arg_output, {code.index(0)} : index')} {{")
    raw = code.pointer(code.load(code.word("%arg_output", Block.RAW)))
    code.emit(f"llvm.call @free({raw}) : (!llvm.ptr) -> ()\n}}\nreturn")
    return code.define(f"{interface.name}_free", ["output"])


def _size(interface: Interface, pool: Port, prefix: str) -> str:
    code = _Function()
    names = interface.size_parameters(pool)
    types = ["index"] * (len(names) - len(pool.size_scalars))
    types += [port.element for port in pool.size_scalars]
    operands = ", ".join(
        f"%arg_{name}"
        if to == "index"
        else code.let(f"arith.index_cast %arg_{name} : index to {to}")
        for name, to in zip(names, types, strict=True)
    )
    signature = f"({', '.join(types)}) -> index"
    callee = f'@"{prefix}{pool.size_function}"'
    code.emit(f"return {code.let(f'func.call {callee}({operands}) : {signature}')} : index")
    definition = code.define(f"{interface.name}_{pool.name}_size", names, "index")
    return f"func.func private {callee}{signature}\n{definition}"


def exports_text(interface: Interface, prefix: str) -> str:
    """A module that defines the exported functions. The model's own symbols bear `prefix`."""
    parts = [
        "llvm.func @free(!llvm.ptr)",
        f"llvm.func @{prefix}{ENTRY}(i64)",
        f"llvm.func @{prefix}{RUNTIME_PREFIX}guard(!llvm.ptr, i64) -> i64",
        f"llvm.mlir.global external constant @{prefix}{WEIGHTS}() : i8",
        _run(interface, prefix),
    ]
    parts += [_size(interface, pool, prefix) for pool in interface.pools if pool.size_function]
    return "\n".join(parts + [_free(interface)] * interface.hands_over_memory)
