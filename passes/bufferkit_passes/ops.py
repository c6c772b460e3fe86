"""What each op does to buffers: the one table that every analysis reads.

The bindings cannot query an op's effects, so they are written down here. An op that is missing
is assumed to read and write the buffers that it takes, and neither to free nor to keep them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error
from bufferkit_passes.options import check_choices


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What an op does to buffers. Operands are given by position; -1 is the last."""

    allocates: str = ""
    """Its buffer results are new, and the op of this name frees them."""
    frees: int | None = None
    """It frees this operand."""
    view_of: int | None = None
    """Its buffer results are views of this operand."""
    view: Literal["whole", "part", "shifted"] = "shifted"
    """Whether that view is the whole buffer, a part of it, or a part with a new base pointer."""
    borrows: bool = False
    """Its buffer results are memory that is not ours to free, or any of its operands."""
    writes: Literal["all", "none", "first", "last", "outs"] = "all"
    """The buffer operands that it may write."""
    stand_in: bool | None = None
    """Whether its other results keep its buffers in use. None decides by their types."""
    stores_into: int | None = None
    """It leaves its first operand in this one, where a later op may find it."""
    regions: Literal["", "branch", "loop", "while"] = ""
    """Its regions forward trailing operands as those of scf.if, scf.for or scf.while do."""
    parallel: bool = False
    """Its regions may run several times at once."""
    known: bool = True


UNKNOWN = Behaviour(known=False, parallel=True)
_READS = Behaviour(writes="none", stand_in=False)
_WRITES = Behaviour(stand_in=False)
_COMPUTES = Behaviour(writes="none")
_BORROWS = Behaviour(borrows=True, writes="none")
_ASYNCHRONOUS = Behaviour(stand_in=True, parallel=True)

_BY_DIALECT = {
    "affine": _WRITES,
    "arith": _COMPUTES,
    "cf": _COMPUTES,
    "complex": _READS,
    "index": _COMPUTES,
    "linalg": Behaviour(writes="outs"),
    "math": _READS,
    "memref": _WRITES,
    "tensor": _COMPUTES,
    "vector": _WRITES,
}

_ROWS = {
    "memref.alloc bufferization.clone": Behaviour(allocates="memref.dealloc", writes="none"),
    "gpu.alloc": Behaviour(allocates="gpu.dealloc", writes="none"),
    "memref.realloc": Behaviour(allocates="memref.dealloc", frees=0),
    "memref.dealloc gpu.dealloc": Behaviour(frees=-1, stand_in=False),
    "memref.cast memref.assume_alignment memref.memory_space_cast bufferization.to_tensor": (
        Behaviour(view_of=0, view="whole", writes="none")
    ),
    "memref.subview memref.reinterpret_cast memref.expand_shape memref.collapse_shape "
    "memref.reshape memref.transpose memref.extract_strided_metadata vector.type_cast": (
        Behaviour(view_of=0, view="part", writes="none", stand_in=False)
    ),
    "memref.view": Behaviour(view_of=0, writes="none"),
    "memref.alloca memref.get_global arith.constant arith.select ub.poison ptr.from_ptr "
    "bufferization.to_buffer bufferization.to_memref builtin.unrealized_conversion_cast "
    "memref.distinct_objects gpu.dynamic_shared_memory": _BORROWS,
    "memref.load affine.load affine.vector_load memref.dim memref.rank memref.prefetch "
    "affine.prefetch vector.load vector.maskedload vector.gather vector.expandload "
    "vector.transfer_read vector.print tensor.extract tensor.dim tensor.rank llvm.load ptr.load "
    "arith.cmpi llvm.icmp func.constant": _READS,
    "memref.store affine.store llvm.store ptr.store async.add_to_group": (
        Behaviour(stores_into=1, stand_in=False)
    ),
    "memref.copy": Behaviour(writes="last"),
    "gpu.memcpy": Behaviour(writes="first", stand_in=True),
    "memref.extract_aligned_pointer_as_index ptr.to_ptr": Behaviour(stand_in=True),
    "async.execute gpu.launch gpu.launch_func gpu.memset gpu.wait": _ASYNCHRONOUS,
    "async.await": _WRITES,
    "mpi.send mpi.recv mpi.allreduce": _WRITES,
    "scf.if scf.index_switch scf.execute_region affine.if memref.alloca_scope": (
        Behaviour(regions="branch")
    ),
    "scf.for affine.for": Behaviour(regions="loop"),
    "scf.while": Behaviour(regions="while"),
    "scf.parallel scf.forall affine.parallel": Behaviour(parallel=True, stand_in=False),
    "func.call func.call_indirect": Behaviour(),
}
_TABLE = {name: behaviour for names, behaviour in _ROWS.items() for name in names.split()}

DMA_STARTS = frozenset({"memref.dma_start", "affine.dma_start"})
DMA_WAITS = frozenset({"memref.dma_wait", "affine.dma_wait"})
# Branches whose trailing operands are their successors' arguments, in order.
BRANCHES = frozenset({"cf.br", "cf.cond_br", "cf.switch", "llvm.br", "llvm.cond_br", "llvm.switch"})
MANUAL = "bufferization.manual_deallocation"
WRITABLE = "bufferization.writable"
# Put on a view of an arena that stands for an allocation of its own. With the value "result", the
# view is what the function returns, and owns the bytes under it.
PLANNED = "bufferkit.planned"
# Put on an allocation whose frees depend on flags, so that a second run need not decode them.
HANDLED = "bufferkit.freed"


def behaviour_of(name: str) -> Behaviour:
    return _TABLE.get(name) or _BY_DIALECT.get(name.partition(".")[0], UNKNOWN)


def is_planned_temporary(view: ir.Operation) -> bool:
    attributes = view.attributes
    return PLANNED in attributes and isinstance(attributes[PLANNED], ir.UnitAttr)


def declare_op(name: str, behaviour: Behaviour) -> None:
    """Tell every pass in this process what the op called `name` does to buffers."""
    if "." not in name:
        raise Error(f"cannot declare '{name}': an op's name has the form 'dialect.op'")
    check_choices(behaviour, f"the declaration of '{name}'")
    kinds = [behaviour.allocates, behaviour.view_of is not None, behaviour.borrows]
    if sum(map(bool, [*kinds, behaviour.regions])) > 1:
        raise Error(f"'{name}' can have only one of allocates, view_of, borrows and regions")
    _TABLE[name] = behaviour
    if behaviour.allocates and not behaviour_of(behaviour.allocates).known:
        _TABLE[behaviour.allocates] = Behaviour(frees=-1)
