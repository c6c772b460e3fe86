"""The IR tests: every `.mlir` file under `test/` that has RUN lines. pytest runs them too."""

import os
import sys
from pathlib import Path

import lit.formats

from bufferkit_passes.bindings import NEWER_UPSTREAM

config = globals()["config"]
root = Path(__file__).parent

config.name = "bufferkit"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "build", "examples", "passes"]
config.test_exec_root = str(root / "build" / "lit")
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
if "BUFFERKIT_MLIR" in os.environ:
    config.environment["BUFFERKIT_MLIR"] = os.environ["BUFFERKIT_MLIR"]
if NEWER_UPSTREAM:
    config.available_features.add("newer-upstream")
