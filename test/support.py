"""Running passes and commands, and executing what they produce."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import bufferkit as bk
from bufferkit.opt.flags import passes_from_flags

ROOT = Path(__file__).parents[1]
BUFFERIZE = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map"
)


class Outcome(NamedTuple):
    value: object
    allocations: int
    peak_bytes: int


def after(text, *flags):
    """The module that the passes make of `text`."""
    module = bk.parse(text)
    for stage in passes_from_flags(list(flags)):
        stage(module)
    return module


def execute(module, *arguments, check=True, entry="main"):
    """Run buffer IR as it stands. When checked, any leak or bad access raises."""
    program = bk.compile(module, entry=entry, check=check, pipeline=False, optimize=False)
    return Outcome(program(*arguments), *program.statistics)


def command(name, *words, **options):
    words = [Path(sys.executable).with_name(name), *words]
    return subprocess.run(
        list(map(str, words)), capture_output=True, text=True, timeout=120, **options
    )
