"""The vector registers that kernels are tiled for. A wrong guess costs only speed."""

from __future__ import annotations

import platform
from typing import NamedTuple


class Target(NamedTuple):
    vector_bytes: int
    registers: int


def baseline_target() -> Target:
    return Target(16, 16 if platform.machine().lower() in ("x86_64", "amd64") else 32)


def host_target() -> Target:
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    if __cpu_features__.get("AVX512F"):
        return Target(64, 32)
    return Target(32, 16) if __cpu_features__.get("AVX") else baseline_target()
