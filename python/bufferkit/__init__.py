"""Bufferize MLIR tensor programs, free their buffers and plan them into static arenas."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from bufferkit_passes.errors import Error

__version__ = "0.1.0"

# Names load on first use, so that each command imports only what it needs.
_HOME_OF = {
    "Program": "bufferkit.runtime",
    "Report": "bufferkit.reports.model",
    "bufferize": "bufferkit.passes",
    "build": "bufferkit.deploy",
    "compile": "bufferkit.runtime",
    "declare_op": "bufferkit.passes",
    "dense_resource": "bufferkit.weights",
    "from_torch": "bufferkit.pytorch",
    "ir": "bufferkit_passes.bindings",
    "live_resources": "bufferkit.weights",
    "load": "bufferkit.source",
    "load_ipython_extension": "bufferkit.notebook",
    "parse": "bufferkit.source",
    "report": "bufferkit.reports.measure",
    "resource_array": "bufferkit.weights",
}
_SUBMODULES = ("passes", "planning")

__all__ = ["Error", *_HOME_OF, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'bufferkit' has no attribute '{name}'")
    globals()[name] = found = getattr(importlib.import_module(_HOME_OF[name]), name)
    return found


def __dir__() -> list[str]:
    return sorted(__all__)


if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
    __getattr__("load_ipython_extension")(shell)
