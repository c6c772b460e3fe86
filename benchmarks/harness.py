"""What the benchmarks share: upstream's recipes, clocks and tables."""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map}"
)
FREE_EARLY = "buffer-deallocation-pipeline,func.func(optimize-allocation-liveness)"
EARLY_FREES = f"eliminate-empty-tensors,{ONE_SHOT},canonicalize,cse,canonicalize,{FREE_EARLY}"
FUSED = f"linalg-fuse-elementwise-ops,canonicalize,cse,{EARLY_FREES}"
RECIPES = {
    "default": f"{ONE_SHOT},buffer-deallocation-pipeline",
    "early frees": EARLY_FREES,
    "fused": FUSED,
    "generalized": f"linalg-generalize-named-ops,{FUSED}",
}
OPT = Path(sys.executable).with_name("bufferkit-opt")


def cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def process_seconds(*words):
    """CPU time of a whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_of(measure, most=5, budget=3.0):
    times = [measure()]
    while len(times) < most and sum(times) < budget:
        times.append(measure())
    return min(times)


def models_in(paths):
    default = [Path(__file__).parents[1] / "examples" / "models"]
    given = [Path(path) for path in paths] or default
    return [
        file
        for path in given
        for file in (sorted(path.glob("*.mlir")) if path.is_dir() else [path])
    ]


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(
        f"| {' | '.join(f'{c:.3g}' if isinstance(c, float) else str(c) for c in cells)} |",
        flush=True,
    )


def mean(ratios):
    return statistics.geometric_mean(ratios)
