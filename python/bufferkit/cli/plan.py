"""`bufferkit plan`: the planner alone, from CSV to CSV."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bufferkit.buffer_table import BufferTable
from bufferkit.files import replaced_on_success
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.packing import ALGORITHMS, Pool, Progress, plan

MAX_FILE_BYTES = 256 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.csv", help="columns id,lower,upper,size; '-' is standard input")
    add("-o", "--output", default="-", metavar="OUT.csv", help="default: standard output")
    add("--capacity", type=int, metavar="BYTES", help="fail unless the plan fits in this")
    add("--algorithm", choices=ALGORITHMS, default="auto", help="default: auto")
    add("--timeout", type=float, metavar="SECONDS", help="search for this long at most")
    add("--steps", type=int, metavar="N", help="search for this many steps, repeatably")
    add(
        "--tolerance",
        type=float,
        default=0.01,
        metavar="FRACTION",
        help="accept a plan this far above the lower bound (default: 0.01)",
    )
    add("--picture", metavar="FILE.html", help="also draw the plan")


def _read(file: str) -> BufferTable:
    name = "<stdin>" if file == "-" else file
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise Error(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB", SourceLocation(name))
    try:
        return BufferTable.parse(content.decode("utf-8-sig"), name)
    except UnicodeDecodeError:
        raise Error("not UTF-8 text; save the file as CSV UTF-8", SourceLocation(name)) from None


@contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """A bar that appears on a terminal once the search has run for half a second."""
    with ExitStack() as stack:
        bar: Any = None

        def show(progress: Progress) -> None:
            nonlocal bar
            if bar is None:
                from tqdm import tqdm

                layout = "searching {bar} {elapsed}{postfix} (Ctrl-C keeps the best)"
                bar = stack.enter_context(
                    tqdm(total=1.0, delay=0.5, leave=False, bar_format=layout)
                )
            if progress.size:
                bar.set_postfix_str(f"best {progress.size:,}, bound {progress.bound:,}", False)
            bar.update(max(0.0, progress.fraction - bar.n))

        yield show if sys.stderr.isatty() else None


def _write(file: str, text: str) -> None:
    with replaced_on_success(file) as stream:
        stream.write(text.encode())


def run(arguments: argparse.Namespace) -> int:
    table = _read(arguments.file)
    with _progress_bar() as progress:
        try:
            found = plan(
                table.buffers,
                [Pool("workspace", arguments.capacity)],
                algorithm=arguments.algorithm,
                tolerance=arguments.tolerance,
                steps=arguments.steps,
                timeout=arguments.timeout,
                progress=progress,
            )
        except Error as error:
            raise Error(error.message, SourceLocation(arguments.file)) from None

    pictures = [arguments.picture] if arguments.picture else []
    if arguments.output.lower().endswith((".html", ".htm")):
        pictures.append(arguments.output)
    else:
        _write(arguments.output, table.with_offsets(found))
    for picture in pictures:
        from bufferkit.reports.picture import plan_page

        _write(picture, plan_page(table.buffers, found, Path(arguments.file).name))
    print(f"{found}{'; interrupted' if found.interrupted else ''}", file=sys.stderr)
    return 0
