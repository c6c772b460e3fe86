"""`bufferkit build`: write an object file, a C header and the weights."""

from __future__ import annotations

import argparse
from pathlib import Path

from bufferkit.cli.run import add_program_arguments, pipeline_options
from bufferkit.deploy import build
from bufferkit.deploy.interface import c_identifier
from bufferkit.deploy.linking import CPUS
from bufferkit.source import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--name", help="of the files, and the start of each C name (default: FILE's)"
    )
    parser.add_argument(
        "--map-weights",
        action="store_true",
        help="write the weights to NAME.weights, for the program to map, rather than embed them",
    )
    parser.add_argument("--cpu", choices=CPUS, default="baseline", help="(default: baseline)")


def run(arguments: argparse.Namespace) -> int:
    build(
        load(arguments.file),
        arguments.output,
        arguments.name or c_identifier(Path(arguments.file).stem),
        weights=arguments.weights,
        entry=arguments.entry,
        random_data=arguments.random_data,
        map_weights=arguments.map_weights,
        cpu=arguments.cpu,
        **pipeline_options(arguments),
    )
    return 0
