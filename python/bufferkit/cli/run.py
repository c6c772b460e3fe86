"""`bufferkit run`: compile a function and call it once, with `.npy` files in and out."""

from __future__ import annotations

import argparse
import ast
import dataclasses
import os
import sys
import time
import typing
from pathlib import Path
from typing import Any

import numpy as np

from bufferkit import runtime
from bufferkit.files import replaced_on_success
from bufferkit.runtime.native import on_large_stack
from bufferkit.runtime.slots import Slot
from bufferkit.source import load
from bufferkit.weights.dtypes import describe
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.options import parse_options
from bufferkit_passes.pipeline import Pipeline

_MOST_VALUES_SHOWN = 16


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that `run` and `build` share."""
    parser.add_argument("file", help="MLIR text or bytecode, at tensor or buffer level")
    parser.add_argument("--entry", help="the function (default: main, or the only public one)")
    parser.add_argument("--weights", metavar="FILE", help="a .safetensors or .npz file")
    parser.add_argument(
        "--random-data", action="store_true", help="make up, from a fixed seed, what is absent"
    )
    parser.add_argument(
        "--options", default="", metavar="TEXT", help="those of bufferkit-opt --bufferkit-pipeline"
    )


def pipeline_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only those that were given, since each command has defaults of its own."""
    hints = typing.get_type_hints(Pipeline)
    fields = [(field.name, hints[field.name], None) for field in dataclasses.fields(Pipeline)]
    unchecked = dataclasses.make_dataclass("Options", fields)
    parsed = vars(parse_options(unchecked, arguments.options, "the pipeline"))
    return {name: value for name, value in parsed.items() if value is not None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    listed: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "-i", "--input", **listed, help="the next argument: a .npy file, or a literal like [1,2]"
    )
    parser.add_argument(
        "-o", "--output", **listed, metavar="FILE", help="a .npy file for the next result"
    )
    parser.add_argument(
        "--dynamic-extent",
        type=int,
        default=8,
        metavar="N",
        help="the extent that --random-data gives each dynamic axis (default: 8)",
    )
    parser.add_argument(
        "--check", action="store_true", help="report leaks, bad frees and bad accesses"
    )
    parser.add_argument(
        "--stats", action="store_true", help="print peak bytes, allocations and time"
    )
    parser.add_argument(
        "--pipeline",
        action=argparse.BooleanOptionalAction,
        help="bufferize, plan and deallocate first (default: yes, except with --check on a "
        "buffer program that has frees)",
    )
    parser.add_argument(
        "--library", **listed, metavar="FILE", help="a shared library with external functions"
    )


def _read_input(word: str, slot: Slot) -> object:
    if not os.path.exists(word):  # noqa: PTH110 - a long literal would make pathlib raise
        try:
            spelled = {"true": True, "false": False, "inf": np.inf, "-inf": -np.inf, "nan": np.nan}
            return spelled[word.lower()] if word.lower() in spelled else ast.literal_eval(word)
        except (SyntaxError, ValueError):
            pass
    with Path(word).open("rb") as file:
        try:
            array = np.lib.format.read_array(file)
        except (EOFError, SyntaxError, ValueError) as error:
            raise Error(f"not a usable .npy file: {error}", SourceLocation(word)) from None
    is_small_float = array.dtype.name == f"void{slot.dtype.itemsize * 8}"  # as NumPy saves them
    return array.view(slot.dtype) if is_small_float else array


def _inputs(program: runtime.Program, arguments: argparse.Namespace) -> list[object]:
    slots = program.signature.inputs
    if len(arguments.input) > len(slots):
        raise Error(f"{program.signature} takes {len(slots)} input(s), not {len(arguments.input)}")
    inputs = [_read_input(word, slot) for word, slot in zip(arguments.input, slots, strict=False)]
    for slot in slots[len(inputs) :]:
        if not arguments.random_data:
            raise slot.error(f"({slot.shown}) has no value; give --input or --random-data")
        inputs.append(slot.random(arguments.dynamic_extent))
    return inputs


def _summary(result: Any) -> str:
    if not isinstance(result, np.ndarray):
        return str(result)
    values = np.array2string(
        result if result.size <= _MOST_VALUES_SHOWN else result.ravel(),
        threshold=_MOST_VALUES_SHOWN,
        precision=6,
        separator=", ",
        max_line_width=sys.maxsize,
    )
    return f"{describe(result)} {' '.join(values.split())}"


def run(arguments: argparse.Namespace) -> int:
    if arguments.dynamic_extent < 0:
        raise Error("--dynamic-extent cannot be negative")
    started = time.perf_counter()
    program = runtime.compile(
        load(arguments.file),
        arguments.weights,
        arguments.entry,
        arguments.check,
        pipeline=arguments.pipeline,
        random_data=arguments.random_data,
        libraries=arguments.library,
        **pipeline_options(arguments),
    )
    compile_seconds = time.perf_counter() - started
    if len(arguments.output) > (count := len(program.signature.results)):
        raise Error(f"{program.signature} has {count} result(s), not {len(arguments.output)}")
    inputs = _inputs(program, arguments)
    started = time.perf_counter()
    # Python handles Ctrl-C only between bytecodes, so this thread must stay out of native code.
    returned = on_large_stack(lambda: program(*inputs))
    run_seconds = time.perf_counter() - started

    results = [returned] if count == 1 else returned or ()
    for name, result in zip(arguments.output, results, strict=False):
        with replaced_on_success(name, filter(None, [arguments.file, arguments.weights])) as stream:
            np.save(stream, result)
    notes = sys.stderr if "-" in arguments.output else sys.stdout
    for result in results[len(arguments.output) :]:
        print(_summary(result), file=notes)
    if arguments.check:
        frees = "the pipeline's" if program.ran_pipeline else "its own"
        print(f"check passed, with {frees} frees", file=sys.stderr)
    if arguments.stats and (statistics := program.statistics):
        peak = statistics.peak_bytes
        print(f"peak memory  {peak} bytes ({peak / 2**20:.2f} MiB)", file=notes)
        print(f"allocations  {statistics.allocations}", file=notes)
        print(f"run time     {run_seconds * 1e3:.3f} ms", file=notes)
        print(f"compile time {compile_seconds:.2f} s", file=notes)
    return 0
