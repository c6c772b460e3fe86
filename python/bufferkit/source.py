"""Modules from text, bytecode and files."""

from __future__ import annotations

import os
from pathlib import Path

from bufferkit_passes.bindings import ir, new_context
from bufferkit_passes.upstream import errors_raised


def parse(source: str | bytes, *, context: ir.Context | None = None) -> ir.Module:
    context = context or new_context()
    with errors_raised(context):
        return ir.Module.parse(source, context)


def load(path: str | os.PathLike[str], *, context: ir.Context | None = None) -> ir.Module:
    return parse(Path(path).read_bytes(), context=context)
