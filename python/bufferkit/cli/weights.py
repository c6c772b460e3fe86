"""`bufferkit weights`: move a module's resources out to safetensors, or back in."""

from __future__ import annotations

import argparse
from pathlib import Path

from bufferkit.files import replaced_on_success
from bufferkit.source import load, parse_bytes, read_bytes
from bufferkit.weights.files import write_safetensors
from bufferkit.weights.gather import gather_weights, resource_uses
from bufferkit.weights.moving import text_without_blobs, with_weights
from bufferkit_passes.errors import Error, SourceLocation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "direction",
        choices=("out", "in"),
        help="out: write WEIGHTS, and the module without their data; in: the module with it",
    )
    parser.add_argument("file", help="MLIR text or bytecode")
    parser.add_argument("weights", help="a .safetensors file, or for 'in' also an .npz file")
    parser.add_argument("-o", "--output", default="-", help="for the module (default: stdout)")
    parser.add_argument(
        "--emit-bytecode", action="store_true", help="with 'in': write bytecode, half the size"
    )


def _move_out(arguments: argparse.Namespace) -> None:
    if arguments.emit_bytecode:
        raise Error("--emit-bytecode goes with 'in': only text can leave the data out")
    module = load(arguments.file)
    if not (uses := resource_uses(module)):
        raise Error("there is no dense_resource to move out", SourceLocation(arguments.file))
    arrays = gather_weights(uses, None)
    # The weights land first, since the module may replace the only other copy of them.
    with replaced_on_success(arguments.output) as text:
        text.write(text_without_blobs(module).encode())
        with replaced_on_success(arguments.weights, [arguments.file]) as stream:
            write_safetensors(stream, arrays)


def _move_in(arguments: argparse.Namespace) -> None:
    source = read_bytes(arguments.file)
    module = with_weights(
        lambda context: parse_bytes(source, arguments.file, context), arguments.weights
    )
    with replaced_on_success(arguments.output, [arguments.weights]) as stream:
        if arguments.emit_bytecode:
            module.operation.write_bytecode(stream)
        else:
            stream.write(module.operation.get_asm(binary=True))


def run(arguments: argparse.Namespace) -> int:
    if Path(arguments.weights).resolve() in (
        Path(arguments.file).resolve(),
        Path(arguments.output).resolve(),
    ):
        raise Error("the weights need a file of their own", SourceLocation(arguments.weights))
    (_move_out if arguments.direction == "out" else _move_in)(arguments)
    return 0
