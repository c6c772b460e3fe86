"""The passes, for use from Python. Each is made with its options and called with a module:

bufferkit.passes.BufferDeallocation(resolve="clone")(module)
"""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

from bufferkit_passes import ops, registry
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error
from bufferkit_passes.options import nearest
from bufferkit_passes.passes import Log
from bufferkit_passes.pipeline import Pipeline

_T = TypeVar("_T")
_CLASSES = {kind.__name__: kind for kind in registry.all_passes().values()}
globals().update(_CLASSES)

__all__ = ["Log", "bufferize", "declare_op", *_CLASSES]


def _made_with(kind: type[_T], options: dict[str, Any], owner: str) -> _T:
    assert dataclasses.is_dataclass(kind)
    known = [field.name for field in dataclasses.fields(kind)]
    for name in options:
        if name not in known:
            raise Error(f"{owner} has no option '{name}'{nearest(name, known)}")
    return kind(**options)


def bufferize(module: ir.Module, **options: Any) -> ir.Module:
    """Run the whole pipeline on `module`, in place, with `Pipeline`'s options. Returns it."""
    _made_with(Pipeline, options, "the pipeline")(module)
    return module


def declare_op(name: str, **behaviour: Any) -> None:
    """Say what an op does to buffers, as in `declare_op("my.new", allocates="my.free")`."""
    ops.declare_op(name, _made_with(ops.Behaviour, behaviour, "declare_op"))
