"""What a structured op computes at one point: a list of scalar steps."""

from __future__ import annotations

from typing import NamedTuple


class Operator(NamedTuple):
    name: str
    suffix: str = ""  # what follows the operands in MLIR's generic syntax
    type: str = ""  # of the result, if there is one
    location: str = ""  # kept only for asserts, which report it


ACCUMULATOR = "accumulator"  # The operator's suffix is the number of the result.
ASSERT = "cf.assert"
GATHER = "tensor.extract"

# An operand is the number of an earlier step, or `~n` for the op's n-th read.
Step = tuple[Operator, tuple[int, ...]]


class Body(NamedTuple):
    steps: tuple[Step, ...]
    yields: tuple[int, ...]

    def can_fail(self) -> bool:
        return any(operator.name == ASSERT for operator, _ in self.steps)

    def sums_products(self) -> bool:
        """Whether it adds to its accumulator, which is step 0, a product that does not use it."""
        if len(self.steps) < 3 or self.yields != (len(self.steps) - 1,):
            return False
        (first, _), *middle, (last, added) = self.steps
        if first.name != ACCUMULATOR or last.name not in ("arith.addf", "arith.addi"):
            return False
        multiplies = middle[-1][0].name in ("arith.mulf", "arith.muli")
        return multiplies and added.count(0) == 1 and all(0 not in used for _, used in middle)


COPY = Body((), (~0,))


def accumulator(result: int, type_: str) -> Step:
    return Operator(ACCUMULATOR, str(result), type_), ()


def renumbered(body: Body, steps: dict[int, Step], reads: dict[int, int]) -> Body:
    """A body of the given `steps`, by their old numbers, with each `~read` replaced as listed."""
    new = reads | {old: position for position, old in enumerate(steps)}
    return Body(
        tuple([(operator, tuple([new[n] for n in used])) for operator, used in steps.values()]),
        tuple([new[n] for n in body.yields]),
    )


def pruned(body: Body, read_count: int) -> tuple[Body, list[int]]:
    """`body` without dead steps, and which of its reads it still needs."""
    needed = set(body.yields)
    for number in range(len(body.steps) - 1, -1, -1):
        operator, used = body.steps[number]
        if number in needed or operator.name == ASSERT:
            needed.add(number)
            needed.update(used)
    if len(needed) == len(body.steps) + read_count:
        return body, list(range(read_count))
    reads = [read for read in range(read_count) if ~read in needed]
    steps = {number: step for number, step in enumerate(body.steps) if number in needed}
    return renumbered(body, steps, {~old: ~new for new, old in enumerate(reads)}), reads
