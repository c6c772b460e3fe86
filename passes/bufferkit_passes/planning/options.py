"""The options that `--plan-memory` and `--bufferkit-pipeline` share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bufferkit_passes.errors import Error
from bufferkit_passes.passes import Pass, option
from bufferkit_passes.planning.pools import parse_pools


@dataclass(frozen=True, kw_only=True)
class PlanningOptions(Pass):
    workspace: Literal["call", "argument", "global"] = option(
        "call",
        "Where a public function's arenas come from: one allocation per call, trailing arguments, "
        "or globals, which allow one call at a time.",
    )
    pools: tuple[str, ...] = option(
        (), "Named pools in order of preference, each as `name[:capacity][@memory-space]`."
    )
    out_params: bool = option(False, "Have callers pass in a public function's static results.")
    dynamic_out_params: bool = option(
        False, "As `out-params`, also for dynamic results whose shape follows from the arguments."
    )
    io_in_workspace: bool = option(
        False, "Place a public function's inputs and outputs in its arenas."
    )
    pack_constants: bool = option(False, "Pack the constant globals into constant pools.")
    max_extent: int = option(
        0, "A limit on every dynamic extent of the inputs, checked at run time; 0 for none."
    )
    alignment: int = option(16, "The least alignment of an arena, in bytes.")
    algorithm: Literal["auto", "greedy-by-size", "greedy-by-conflicts", "hill-climb", "exact"] = (
        option("auto", "How offsets are found.")
    )
    poison: bool = option(False, "Overwrite each buffer's place once it is dead, for testing.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_pools(self.pools)
        if not 0 < self.alignment < 2**31 or self.alignment & (self.alignment - 1):
            raise Error(f"the alignment must be a power of two, not {self.alignment}")
        if not 0 <= self.max_extent < 2**62:
            raise Error(f"max-extent must be a size, not {self.max_extent}")
        if self.io_in_workspace and self.workspace == "call":
            raise Error("io-in-workspace needs workspace=argument or workspace=global")

    @property
    def moves_results(self) -> bool:
        return self.out_params or self.dynamic_out_params or self.io_in_workspace
