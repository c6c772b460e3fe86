"""Times `--buffer-deallocation` as a whole process, beside upstream's pipeline with early frees.

Both run in `bufferkit-opt`, so they pay the same for starting, parsing and printing.
"""

import tempfile
from pathlib import Path

from harness import FREE_EARLY, OPT, best_of, cpu_seconds, heading, process_seconds, row

import bufferkit as bk

T = "memref<8xf32>"


def step(source, target):
    return f"{target} = memref.alloc() : {T}\nmemref.copy {source}, {target} : {T} to {T}\n"


def function(name, body, last):
    return (
        f"func.func @{name}(%in: {T}, %c: i1, %n: index) -> f32 {{\n"
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
        f"{step('%in', '%b0')}{body}%r = memref.load %b{last}[%c0] : {T}\nreturn %r : f32\n}}\n"
    )


def chain(count, name="f"):
    return function(name, "".join(step(f"%b{i}", f"%b{i + 1}") for i in range(count)), count)


def branches(count):
    body = "".join(
        f"%b{i + 1} = scf.if %c -> {T} {{\n{step(f'%b{i}', '%t')}scf.yield %t : {T}\n"
        f"}} else {{\nscf.yield %b{i} : {T}\n}}\n"
        for i in range(count)
    )
    return function("f", body, count)


def loops(count):
    body = "".join(
        f"%b{i + 1} = scf.for %i = %c0 to %n step %c1 iter_args(%x = %b{i}) -> {T} {{\n"
        f"{step('%x', '%t')}scf.yield %t : {T}\n}}\n"
        for i in range(count)
    )
    return function("f", body, count)


def small_functions(count):
    return "".join(chain(3, f"f{i}") for i in range(count))


def pass_seconds(text):
    module = bk.parse(text)
    return cpu_seconds(lambda: bk.passes.BufferDeallocation()(module))


def main():
    heading("Program", "Upstream, s", "Ours, s", "Faster by", "Our pass, 10x the size")
    cases = [
        (chain, 5000, "chained buffers"),
        (branches, 5000, "`scf.if`s"),
        (loops, 2000, "loops"),
    ]
    for write, count, what in [*cases, (small_functions, 1250, "small functions")]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "program.mlir")
            file.write_text(write(count))
            theirs, ours = (
                best_of(lambda flag=flag, file=file: process_seconds(OPT, file, flag))
                for flag in (
                    f"--pass-pipeline=builtin.module({FREE_EARLY})",
                    "--buffer-deallocation",
                )
            )
        small, large = (best_of(lambda t=write(n): pass_seconds(t)) for n in (count // 10, count))  # noqa: B008
        row(
            f"{count:,} {what}",
            theirs,
            ours,
            f"{theirs / ours:.1f}x",
            f"{large / small:.1f}x the time",
        )


if __name__ == "__main__":
    main()
