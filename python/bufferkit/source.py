"""Modules from text, bytecode and files."""

from __future__ import annotations

import codecs
import itertools
import os
import re
from pathlib import Path

from bufferkit_passes.bindings import NEWER_UPSTREAM, ir, new_context
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.locations import name_unnamed_source
from bufferkit_passes.source_names import remember_text
from bufferkit_passes.upstream import errors_raised

MAX_NESTING = 2048
"""Brackets open at once. Upstream's parser and passes recurse, and overflow the stack beyond."""

BYTECODE_MAGIC = b"ML\xefR"
_NOT_BRACKETS = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\r\n]*|->|[<>]=')
_DEPTH_CHANGE = dict.fromkeys(b"([{<", 1) | dict.fromkeys(b")]}>", -1) | {ord("\n"): 0}
_IRRELEVANT = bytes(byte for byte in range(256) if byte not in _DEPTH_CHANGE)


def _check_nesting(text: bytes, name: str) -> None:
    brackets = _NOT_BRACKETS.sub(b"", text).translate(None, _IRRELEVANT)
    depths = itertools.accumulate(map(_DEPTH_CHANGE.__getitem__, brackets))
    allowed = sum(1 for _ in itertools.takewhile(MAX_NESTING.__ge__, depths))
    if allowed < len(brackets):
        raise Error(
            f"nested more than {MAX_NESTING} brackets deep; move inner parts into functions",
            SourceLocation(name, 1 + brackets.count(b"\n", 0, allowed)),
        )


def _check_encoding(text: bytes, name: str) -> None:
    try:
        text.replace(b"\0", b"\xff").decode()
    except UnicodeDecodeError as error:
        raise Error(
            "this is neither MLIR bytecode nor UTF-8 text; if it is text, save it as UTF-8",
            SourceLocation(name, 1 + text.count(b"\n", 0, error.start)),
        ) from None


def parse_bytes(data: bytes, name: str, context: ir.Context, *, is_file: bool = False) -> ir.Module:
    """`is_file` says that `data` is all of the file `name`, which upstream may then open itself."""
    is_text = not data.startswith(BYTECODE_MAGIC)
    if is_text:
        _check_nesting(data, name)
        remember_text(context, name, data)
    name_unnamed_source(context, name)
    try:
        with errors_raised(context):
            # Only this way do locations name the file. Bytecode names its own sources, and would
            # stay mapped, so that overwriting the file later would crash the process.
            if is_file and is_text and NEWER_UPSTREAM and not data.startswith(codecs.BOM_UTF8):
                return ir.Module.parseFile(name, context)
            return ir.Module.parse(data.removeprefix(codecs.BOM_UTF8), context)
    except Error as error:
        if is_text:
            _check_encoding(data, name)
            raise
        message = "cannot read this bytecode, which may be cut short or from another LLVM version"
        raise Error(f"{message}: {error.message}", SourceLocation(name)) from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read: {error.strerror}", SourceLocation(str(path))) from None


def parse(
    source: str | bytes, *, context: ir.Context | None = None, name: str = "<string>"
) -> ir.Module:
    """A module from MLIR text or bytecode, in a new context unless one is given."""
    data = source.encode(errors="replace") if isinstance(source, str) else source
    return parse_bytes(data, name, context or _context_for_users())


def load(path: str | os.PathLike[str], *, context: ir.Context | None = None) -> ir.Module:
    """A module from a file of MLIR text or bytecode, in a new context unless one is given."""
    context = context or _context_for_users()
    return parse_bytes(read_bytes(path), str(path), context, is_file=Path(path).is_file())


def _context_for_users() -> ir.Context:
    context = new_context()
    context.allow_unregistered_dialects = True  # Python has no flag to pass, and ops to declare.
    return context
