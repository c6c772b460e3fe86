"""`bufferkit report`."""

from __future__ import annotations

import argparse
import sys

from bufferkit.cli.run import pipeline_options
from bufferkit.files import replaced_on_success
from bufferkit.reports.measure import report
from bufferkit.source import load, parse
from bufferkit_passes.errors import Error
from bufferkit_passes.units import format_bytes, parse_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="an MLIR file at any stage, or - for standard input; weights are not needed")
    add("--entry", help="the function (default: main, or the only public one)")
    add("--json", action="store_true", help="print JSON instead of text")
    add("-o", "--output", metavar="FILE.html", help="also write the picture, or JSON to FILE.json")
    add("--budget", metavar="SIZE", help="exit 1 if the footprint exceeds this, as in 2MiB")
    add("--all", action="store_true", help="list every buffer at the peak and every cause")
    add("--dynamic-extent", type=int, default=8, metavar="N", help="for each ? (default: 8)")
    add("--options", default="", metavar="TEXT", help="those of bufferkit-opt --bufferkit-pipeline")


def run(arguments: argparse.Namespace) -> int:
    budget = None if arguments.budget is None else parse_bytes(arguments.budget, "--budget")
    from_stdin = arguments.file == "-"
    module = parse(sys.stdin.buffer.read(), name="<stdin>") if from_stdin else load(arguments.file)
    options = pipeline_options(arguments)
    found = report(module, arguments.entry, dynamic_extent=arguments.dynamic_extent, **options)
    if arguments.output:
        as_json = arguments.output.lower().endswith(".json")
        with replaced_on_success(arguments.output, inputs=[arguments.file]) as stream:
            stream.write((found.to_json() if as_json else found.to_html()).encode())
    if arguments.output != "-":
        print(found.to_json() if arguments.json else found.to_text(None if arguments.all else 10))
    if budget is not None and found.footprint_bytes > budget:
        sys.stdout.flush()
        excess = format_bytes(found.footprint_bytes - budget)
        raise Error(f"the footprint exceeds the budget of {format_bytes(budget)} by {excess}")
    return 0
