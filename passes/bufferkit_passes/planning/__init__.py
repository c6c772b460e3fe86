"""Passes over buffer programs that run before deallocation: reuse of buffers, and arenas."""

from bufferkit_passes.planning.elide_copies import ElideCopies
from bufferkit_passes.planning.overwrite import OverwriteInputs
from bufferkit_passes.planning.plan_memory import PlanMemory

PASSES = (PlanMemory, ElideCopies, OverwriteInputs)

__all__ = ["PASSES", "ElideCopies", "OverwriteInputs", "PlanMemory"]
