"""Times the whole pipeline and `bufferkit-opt`'s start: `pipeline.py [MODEL.mlir | FOLDER]...`."""

import sys
import tempfile
from pathlib import Path

from harness import (
    EARLY_FREES,
    ONE_SHOT,
    OPT,
    best_of,
    cpu_seconds,
    heading,
    models_in,
    process_seconds,
    row,
)

import bufferkit as bk
from bufferkit_passes.bindings import PACKAGE
from bufferkit_passes.upstream import run_passes


def wide_concatenation(count):
    whole, part = f"tensor<{count * 16}xf32>", "tensor<16xf32>"
    inserts = "".join(
        f"%t{i + 1} = tensor.insert_slice %part into %t{i}[{i * 16}] [16] [1]"
        f" : {part} into {whole}\n"
        for i in range(count)
    )
    return (
        f"func.func @main(%part: {part}) -> {whole} {{\n%t0 = tensor.empty() : {whole}\n"
        f"{inserts}return %t{count} : {whole}\n}}"
    )


def updates_in_place(count):
    t = "tensor<1024xf32>"
    updates = "".join(
        f"%t{i + 1} = linalg.add ins(%t{i}, %x : {t}, {t}) outs(%t{i} : {t}) -> {t}\n"
        for i in range(count)
    )
    return f"func.func @main(%t0: {t}, %x: {t}) -> {t} {{\n{updates}return %t{count} : {t}\n}}"


def seconds(text, passes=None):
    def once():
        module = bk.parse(text)
        return cpu_seconds(
            lambda: run_passes(module.operation, passes) if passes else bk.bufferize(module)
        )

    return best_of(once, most=3)


def chains():
    heading(
        "512 chained ops", "One-shot alone, s", "Our pipeline, s", "Faster by", "Ours, 10x the size"
    )
    for write, what in (
        (wide_concatenation, "`tensor.insert_slice`"),
        (updates_in_place, "`linalg.add`"),
    ):
        theirs, ours, larger = (
            seconds(write(512), ONE_SHOT),
            seconds(write(512)),
            seconds(write(5120)),
        )
        row(what, theirs, ours, f"{theirs / ours:.0f}x", f"{larger / ours:.1f}x the time")


def models(files):
    heading("Model", "Early frees, s", "Our pipeline, s", "Ours / theirs")
    totals = [0.0, 0.0]
    for file in files:
        times = seconds(file.read_text(), EARLY_FREES), seconds(file.read_text())
        totals = [total + time for total, time in zip(totals, times, strict=True)]
        row(file.stem, *times, times[1] / times[0])
    row("all", *totals, totals[1] / totals[0])


def start():
    heading(
        "`bufferkit-opt` on a small file", "Importing the bindings, s", "Ours, s", "Ours / import"
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "small.mlir")
        file.write_text(updates_in_place(3))
        importing = best_of(
            lambda: process_seconds(sys.executable, "-c", f"import {PACKAGE}.ir"), 15
        )
        for flags in (
            ["--canonicalize"],
            ["--one-shot-bufferize", "--buffer-deallocation"],
            ["--bufferkit-pipeline"],
        ):
            ours = best_of(lambda flags=flags: process_seconds(OPT, file, *flags), 15)
            row(f"`{' '.join(flags)}`", importing, ours, ours / importing)


if __name__ == "__main__":
    chains()
    models(models_in(sys.argv[1:]))
    start()
