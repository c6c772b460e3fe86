"""Dispatch to a subcommand. Each is a module with `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import NoReturn

from bufferkit import __version__
from bufferkit.cli.exits import exit_status
from bufferkit_passes.errors import Error

COMMANDS = {
    "run": "compile a program and run it",
    "report": "show where a program's memory goes",
    "plan": "place the buffers of a CSV file in an arena",
    "build": "write an object file, a C header and the weights",
    "weights": "move a module's weights out to safetensors, or back in",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see '{self.prog} --help'")


def _dispatch(words: list[str]) -> int:
    parser = _Parser(prog="bufferkit")
    parser.add_argument("--version", action="version", version=f"bufferkit {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # The others' imports would only slow this one down.
            command = importlib.import_module(f"bufferkit.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(words)
    return int(arguments.run(arguments))


def main(words: list[str] | None = None) -> int:
    return exit_status(lambda: _dispatch(sys.argv[1:] if words is None else words))
