"""How long a search may go on. Steps make it repeatable; a timeout and Ctrl-C cut it short."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Progress(NamedTuple):
    """What a long search reports several times a second."""

    fraction: float  # of the steps or of the time allowed
    size: int  # of the pool in the best plan so far
    bound: int


@dataclass
class Budget:
    steps: float
    timeout: float | None = None
    tolerance: float = 0.0
    progress: Callable[[Progress], object] | None = None
    spent: int = 0
    interrupted: bool = False
    started: float = field(default_factory=time.monotonic)

    def fraction(self) -> float:
        used = self.spent / self.steps if self.steps else 1.0
        if self.timeout is not None:
            used = max(used, (time.monotonic() - self.started) / max(self.timeout, 1e-9))
        return min(used, 1.0)

    def exhausted(self) -> bool:
        return self.interrupted or self.fraction() >= 1

    def out_of_time(self) -> bool:
        late = self.timeout is not None and time.monotonic() - self.started >= self.timeout
        return self.interrupted or late

    def spend(self, steps: int, size: int, bound: int) -> None:
        self.spent += steps
        if self.progress:
            self.progress(Progress(self.fraction(), size, bound))
