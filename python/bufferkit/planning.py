"""Static memory planning with no IR: `plan(buffers, pools)` gives each buffer an offset."""

from bufferkit_passes.packing import (
    ALGORITHMS,
    Algorithm,
    Buffer,
    DoesNotFit,
    Placement,
    Plan,
    Pool,
    Progress,
    check_plan,
    memory_pressure,
    plan,
)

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
