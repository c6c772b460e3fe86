"""Every benchmark, each beside its baseline: `all.py [MODELS] [--instances FOLDER...]`.

Upstream's plain lowering takes minutes on the larger models.
"""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="*", help="files or folders (default: the examples' models)")
parser.add_argument("--instances", nargs="+", default=[], help="folders of CSV files to pack")
arguments = parser.parse_args()

SCRIPTS = {
    "footprint": arguments.models,
    "deallocation": [],
    "pipeline": arguments.models,
    "loops": [],
    "runtime": arguments.models,
    "weights": [],
} | ({"packing": arguments.instances} if arguments.instances else {})

for name, words in SCRIPTS.items():
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *words], check=True)
