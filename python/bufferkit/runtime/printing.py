"""The functions behind `vector.print`. They write to Python's stdout, so notebooks show it."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

_PUNCTUATION = {"printOpen": "( ", "printClose": " )", "printComma": ", ", "printNewline": "\n"}
_VALUES: dict[str, tuple[Any, str]] = {
    "printI64": (ctypes.c_int64, "d"),
    "printU64": (ctypes.c_uint64, "d"),
    "printF32": (ctypes.c_float, "g"),
    "printF64": (ctypes.c_double, "g"),
}


def _write(text: str) -> None:
    sys.stdout.write(text)


@functools.cache
def _callback(name: str) -> Any:
    if name in _PUNCTUATION:
        return ctypes.CFUNCTYPE(None)(lambda: _write(_PUNCTUATION[name]))
    if name in _VALUES:
        kind, style = _VALUES[name]
        return ctypes.CFUNCTYPE(None, kind)(lambda value: _write(format(value, style)))
    if name == "printString":
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
        return prototype(lambda text: _write(text.decode(errors="replace")))
    return None


def printer(name: str) -> int | None:
    """The address of the printing function so named, if there is one."""
    return ctypes.cast(_callback(name), ctypes.c_void_p).value
