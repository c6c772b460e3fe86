"""What the functions of a module share while they are planned, and the part that each plays."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.bindings import ir
from bufferkit_passes.passes import Log
from bufferkit_passes.planning.lifetimes import Disposals
from bufferkit_passes.planning.lifting import Needs
from bufferkit_passes.planning.options import PlanningOptions
from bufferkit_passes.planning.pools import Pool


@dataclass
class ModuleState:
    options: PlanningOptions
    program: Program
    pools: list[Pool]
    symbols: ir.SymbolTable
    log: Log
    disposals: Disposals = field(default_factory=dict)
    needs: dict[str, Needs] = field(default_factory=dict)
    entry_pools: list[dict[str, Any]] = field(default_factory=list)
    poisons: bool = False


class Role(NamedTuple):
    is_entry: bool  # called only from outside, so the options may change its signature
    is_callee: bool  # called only from here, so its callers supply its memory
    workspace: str


def role_of(flow: Flow, options: PlanningOptions) -> Role:
    is_entry = flow.is_public and not flow.address_taken and not flow.callers
    is_callee = bool(flow.callers) and not (flow.is_public or flow.address_taken or flow.recursive)
    return Role(is_entry, is_callee, options.workspace if is_entry else "call")
