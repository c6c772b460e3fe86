"""The entry point of `bufferkit-opt`."""

from __future__ import annotations

import gc
import os
import sys
from typing import NoReturn

from bufferkit import __version__
from bufferkit.cli.exits import exit_status


def _run(words: list[str]) -> int:
    # Imported here, so that missing bindings and Ctrl-C during the import get a clear message.
    from bufferkit.opt.flags import parse_command
    from bufferkit.opt.session import Session
    from bufferkit_passes.bindings import PACKAGE

    command = parse_command(words)
    if command.flags.help:
        from bufferkit.opt.help import overview, pass_help

        asked = [pass_help(type(stage.ours)) for stage in command.stages if stage.ours]
        print("\n\n".join(asked) or overview())
        return 0
    if command.flags.version:
        print(f"bufferkit {__version__}, on the MLIR bindings '{PACKAGE}'")
        return 0
    return Session(command).run()


def main(words: list[str]) -> int:
    return exit_status(lambda: _run(words))


def script() -> NoReturn:
    """As `main`, for a process that does nothing else and so can skip what only costs time."""

    def run() -> int:
        # The bindings import NumPy, if they can, for builders that no pass uses. That is over half
        # of their start-up, so it is hidden from them, and imported by the passes that need it.
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            from bufferkit_passes.bindings import skip_dialect_classes
        finally:
            del sys.modules["numpy"]
        skip_dialect_classes()
        return _run(sys.argv[1:])

    gc.disable()
    status = exit_status(run)
    sys.stderr.flush()
    os._exit(status)
