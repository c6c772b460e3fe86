"""Writing files so that a failure loses nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bufferkit_passes.errors import Error, SourceLocation


@contextmanager
def replaced_on_success(
    name: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[BinaryIO]:
    """A stream whose content replaces the file once the block ends well. `-` is stdout.

    `inputs` are files that the output would be no replacement for.
    """
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        if Path(name).is_file() and any(
            Path(i).exists() and Path(name).samefile(i) for i in inputs
        ):
            raise Error("this is also the input; name another output", SourceLocation(str(name)))
        if Path(name).exists() and not Path(name).is_file():  # a device or a pipe
            with Path(name).open("wb") as stream:
                yield stream
            return
        path = Path(name).resolve()
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as stream:
                yield stream
            if path.exists():
                partial.chmod(path.stat().st_mode)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write: {error.strerror}", SourceLocation(str(name))) from None
