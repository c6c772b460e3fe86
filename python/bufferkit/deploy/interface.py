"""The C interface of a model, as plain data from which the header and the code are both written."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from enum import IntEnum

from bufferkit.runtime.prepare import Prepared
from bufferkit.runtime.workspace import (
    inputs_in_order,
    placed_in_pools,
    pools_of,
    results_in_order,
    size_scalars,
)
from bufferkit_passes.analysis.sizes import DYNAMIC, has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM
from bufferkit_passes.editing import signature_attributes
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.entry import slot_starts
from bufferkit_passes.lowering.layouts import element_bytes
from bufferkit_passes.planning.arenas import POOL

_C_TYPES = {"i1": "bool", "index": "int64_t", "f32": "float", "f64": "double"}
_C_TYPES |= {f"complex<{part}>": _C_TYPES[part] for part in ("f32", "f64")}
_C_TYPES |= {"f16": "uint16_t", "bf16": "uint16_t"}


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    OUT_OF_MEMORY = 2
    FAILED = 3  # Each assertion has a status of its own, from this one up.


@dataclass
class Port:
    """An input, an output or a pool."""

    name: str
    element: str
    c_type: str
    element_bytes: int
    shape: list[int]
    is_buffer: bool
    word: int = 0  # where its slot starts in the frame
    is_returned: bool = False
    alignment: int = 1
    size_function: str | None = None
    size_scalars: list[Port] = field(default_factory=list)  # inputs that the size depends on
    place: tuple[str, int] | None = None  # the pool and offset, if it is no argument of its own

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element_bytes

    @property
    def extents(self) -> list[str]:
        """The parameters that give its dynamic extents."""
        return [f"{self.name}_extent{n}" for n, size in enumerate(self.shape) if size == DYNAMIC]


@dataclass
class Interface:
    name: str
    frame_words: int
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    pools: list[Port] = field(default_factory=list)
    weights_bytes: int = 0
    maps_weights: bool = False

    def size_parameters(self, pool: Port) -> list[str]:
        extents = [extent for port in self.inputs for extent in port.extents]
        return extents + [port.name for port in pool.size_scalars]

    @property
    def hands_over_memory(self) -> bool:
        return any(port.is_returned and not port.is_static for port in self.outputs)

    def parameters(self) -> list[tuple[str, str]]:
        """The C type and the name of each parameter of the model's function."""
        listed = []
        for port in (port for port in self.inputs if not port.place):
            listed.append((f"{port.c_type} *", port.name))
            listed += [("int64_t ", extent) for extent in port.extents]
        for port in (port for port in self.outputs if not port.place):
            if port.is_static:
                listed.append((f"{port.c_type} *", port.name))
            else:
                listed += [(f"{port.c_type} **", port.name), ("int64_t *", f"{port.name}_shape")]
        listed += [("void *", pool.name) for pool in self.pools]
        return listed + [("const void *", "weights")] * self.maps_weights


def c_identifier(text: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "m", re.sub(r"\W", "_", text, flags=re.ASCII))


def _c_type(element: str) -> str | None:
    if integer := re.fullmatch(r"(?:s|(u))?i(8|16|32|64)", element):
        return f"{integer[1] or ''}int{integer[2]}_t"
    return "uint8_t" if element.startswith("f8") else _C_TYPES.get(element)


def _port(name: str, held: ir.Type, function: ir.Operation) -> Port:
    is_buffer = isinstance(held, ir.MemRefType)
    element = held.element_type if is_buffer else held
    c_type = _c_type(str(element))
    if c_type is None or (is_buffer and not has_identity_layout(held)):
        raise error_at(function, f"{name} has type {held}, which is not a plain C array")
    shape = held.shape if is_buffer else []
    return Port(name, str(element), c_type, element_bytes(element), shape, is_buffer)


def _placed_ports(function: ir.Operation, role: str) -> list[Port]:
    ports = []
    for held, pool, offset in placed_in_pools(function, role):
        if pools_of(function)[pool].symbol:
            raise error_at(function, "C could not reach inputs in a global; use workspace=argument")
        ports.append(_port(f"one of the {role}", held, function))
        ports[-1].place = c_identifier(pool), offset
    return ports


def interface_of(prepared: Prepared, name: str) -> Interface:
    function = prepared.function
    signature = function.attributes["function_type"].value
    arguments, results = list(signature.inputs), list(signature.results)
    *words, frame_words = slot_starts(arguments + results)
    interface = Interface(name, frame_words)
    ports = [_port(f"argument {n}", held, function) for n, held in enumerate(arguments)]
    returned = [_port(f"result {n}", held, function) for n, held in enumerate(results)]
    for port, word in zip(ports + returned, words, strict=True):
        port.word = word
    for port in returned:
        port.is_returned = True

    pools, passed, moved = pools_of(function), [], []
    for port, marks, read_only in zip(
        ports, signature_attributes(function, "arg"), prepared.read_only, strict=True
    ):
        if POOL in marks:
            port.name = c_identifier(marks[POOL].value)
            port.alignment, port.size_function, _ = pools[marks[POOL].value]
            if port.size_function:
                port.size_scalars = [
                    ports[n] for n in size_scalars(prepared.module, port.size_function)
                ]
            interface.pools.append(port)
        elif OUT_PARAM not in marks:
            port.c_type = "const " * (read_only or not port.is_buffer) + port.c_type
            passed.append(port)
        elif port.is_static:
            moved.append(port)
        else:
            raise error_at(
                function, "a C model allocates its dynamic results; drop dynamic-out-params"
            )
    interface.inputs = inputs_in_order(prepared, passed, _placed_ports(function, "inputs"))
    moved += _placed_ports(function, "outputs")
    interface.outputs = results_in_order(prepared, returned, moved)
    for role, listed in (("input", interface.inputs), ("output", interface.outputs)):
        for number, port in enumerate(listed):
            port.name = f"{role}{number}"
    return interface
