"""What a pass is: a frozen dataclass whose fields are its options, and the log that it writes."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeVar

from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Diagnostic, Error, SourceLocation
from bufferkit_passes.locations import source_location
from bufferkit_passes.options import check_choices

_T = TypeVar("_T")


def option(default: _T, help: str) -> _T:  # noqa: A002
    """Declare a pass option. Its type may be bool, int, str, a Literal or a tuple of strings."""
    return field(default=default, metadata={"help": help})


class Remark(NamedTuple):
    """Why something that costs memory or time is in the output."""

    kind: str  # "copy", "clone", "flag" or "unplanned"
    message: str
    location: SourceLocation | None


@dataclass
class Log:
    """What passes have to say. The bindings can emit only errors, so remarks travel here."""

    explain: bool = False  # Remarks take time to word, so they are made on request.
    remarks: list[Remark] = field(default_factory=list)
    causes: dict[SourceLocation | None, str] = field(default_factory=dict)  # of copies, if any stay
    diagnostics: list[Diagnostic] = field(default_factory=list)
    statistics: Counter[tuple[str, str]] = field(default_factory=Counter)

    def remark(self, kind: str, location: ir.Location, message: str) -> None:
        if self.explain or kind == "unplanned":
            self.remarks.append(Remark(kind, message, source_location(location)))

    def cause(self, location: ir.Location, message: str) -> None:
        if self.explain and (place := source_location(location)):
            self.causes.setdefault(place, message)

    def count(self, owner: Pass, what: str, amount: int = 1) -> None:
        self.statistics[owner.name, what] += amount


@contextmanager
def working_on(root: ir.Operation) -> Iterator[None]:
    """Enter what a pass expects, and pause the cycle collector.

    An analysis makes many objects and drops none, so collecting would only rescan them all.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with root.context, ir.Location.unknown():
            yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Pass(ABC):
    """The docstring of a subclass is its entry in `--help` and in the reference page."""

    name: ClassVar[str]
    runs_on_functions: ClassVar[bool] = False  # whether it may be nested under `func.func`

    def __post_init__(self) -> None:
        check_choices(self, f"'{self.name}'")

    @abstractmethod
    def apply(self, root: ir.Operation, log: Log) -> None:
        """Transform `root`, a module or a function, with its context and a location entered."""

    def apply_to_each(self, roots: Sequence[ir.Operation], log: Log) -> None:
        """Run on all the ops that a nested pipeline names. A pass may share work among them."""
        for root in roots:
            self.apply(root, log)

    def __call__(self, target: ir.Module | ir.Operation, log: Log | None = None) -> None:
        """Run on a module or a function, in place."""
        if not hasattr(target, "operation"):
            raise Error(
                f"expected a module from bk.load or bk.parse, not a {type(target).__name__}"
            )
        self.run_on_each([target.operation], log or Log())

    def run_on_each(self, roots: Sequence[ir.Operation], log: Log) -> None:
        if roots:
            with working_on(roots[0]):
                self.apply_to_each(roots, log)
