"""Offsets from sizes and lifetimes. Imports no MLIR, and NumPy and Numba only when it must."""

from bufferkit_passes.packing.budget import Progress
from bufferkit_passes.packing.check import check_plan
from bufferkit_passes.packing.model import Buffer, DoesNotFit, Placement, Plan, Pool
from bufferkit_passes.packing.planner import ALGORITHMS, Algorithm, memory_pressure, plan

__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "Buffer",
    "DoesNotFit",
    "Placement",
    "Plan",
    "Pool",
    "Progress",
    "check_plan",
    "memory_pressure",
    "plan",
]
