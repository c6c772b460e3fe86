"""The depth-first search for a packing within a capacity, in Python that Numba can compile.

If any packing exists, one exists in which no buffer can slide down, so each rests on the pool's
bottom, on a pinned buffer or on a neighbour. A buffer's *floor* is where it would rest on those
placed so far, and its *low* is a lower bound on its offset. A buffer whose low is above its floor
waits for some neighbour to be placed under it. A step takes a buffer that no neighbour can get
under, and either places it on its floor or refuses it there. The search is complete.

Nothing here allocates, so the same code runs on lists, and compiled on arrays.
"""

from __future__ import annotations

from typing import Any, NamedTuple

PAUSED, FOUND, IMPOSSIBLE = range(3)
DEPTH, TRAIL, LEFT, WORK = range(4)
UNPLACED = NONE = -1
FAR = 1 << 62


class State(NamedTuple):
    """Integer vectors. `x[x_at[i]:x_at[i + 1]]` is the list that belongs to `i`."""

    size: Any
    alignment: Any
    neighbours: Any
    neighbours_at: Any
    cliques: Any  # of each buffer
    cliques_at: Any
    members: Any  # of each clique, kept sorted by falling low
    members_at: Any
    obstacles: Any  # bottoms and tops of each buffer's pinned neighbours, by address
    obstacles_at: Any
    family: Any  # equal for buffers that may swap places when one lies on the other
    rank: Any  # the lowest is tried first; equal within a family exactly if sizes are
    failures: Any  # per clique, kept over restarts
    offset: Any
    floor: Any
    low: Any
    stale: Any  # per clique: `bottom` and `slack` are out of date
    bottom: Any  # per clique: the least low of its unplaced members
    slack: Any
    bridges: Any  # per clique: how many unplaced buffers are in cliques both up to and after it
    choices: Any  # per clique: how many members could be placed now
    trail: Any  # buffer, floor and low before each change
    decisions: Any  # buffer and length of the trail at each placement
    counters: Any


def settle(s: State, buffer: int, height: int) -> int:
    """The lowest offset from `height` up that alignment and pinned buffers allow."""
    alignment = s.alignment[buffer]
    if alignment > 1:
        height += -height % alignment
    for at in range(s.obstacles_at[buffer], s.obstacles_at[buffer + 1], 2):
        if s.obstacles[at] < height + s.size[buffer] and height < s.obstacles[at + 1]:
            height = s.obstacles[at + 1] + -s.obstacles[at + 1] % alignment
    return height


def touch(s: State, buffer: int) -> None:
    for at in range(s.cliques_at[buffer], s.cliques_at[buffer + 1]):
        s.stale[s.cliques[at]] = 1


def lift(s: State, buffer: int, floor: int, low: int) -> None:
    at = s.counters[TRAIL]
    s.trail[at], s.trail[at + 1], s.trail[at + 2] = buffer, s.floor[buffer], s.low[buffer]
    s.counters[TRAIL] = at + 3
    s.floor[buffer] = floor
    if low > s.low[buffer]:
        s.low[buffer] = low
        touch(s, buffer)


def bridge(s: State, buffer: int, change: int) -> None:
    for clique in range(s.cliques[s.cliques_at[buffer]], s.cliques[s.cliques_at[buffer + 1] - 1]):
        s.bridges[clique] += change


def connected(s: State, buffer: int, clique: int) -> bool:
    """False only if no chain of unplaced buffers joins `buffer` to `clique`."""
    own = s.cliques[s.cliques_at[buffer]]
    for between in range(min(own, clique), max(own, clique)):  # noqa: SIM110
        if not s.bridges[between]:
            return False
    return True


def place(s: State, buffer: int) -> None:
    depth = s.counters[DEPTH]
    s.decisions[2 * depth], s.decisions[2 * depth + 1] = buffer, s.counters[TRAIL]
    s.counters[DEPTH] += 1
    s.counters[LEFT] -= 1
    s.offset[buffer] = s.floor[buffer]
    bridge(s, buffer, -1)
    touch(s, buffer)
    top = s.floor[buffer] + s.size[buffer]
    for at in range(s.neighbours_at[buffer], s.neighbours_at[buffer + 1]):
        other = s.neighbours[at]
        if s.offset[other] == UNPLACED and s.floor[other] < top:
            floor = settle(s, other, top)
            swapped = s.family[other] == s.family[buffer] and s.rank[other] < s.rank[buffer]
            lift(s, other, floor, floor + 1 if swapped and floor == top else floor)


def take_back(s: State) -> int:
    """Undo the latest placement and all that followed it. Returns its buffer."""
    s.counters[DEPTH] -= 1
    s.counters[LEFT] += 1
    buffer, mark = s.decisions[2 * s.counters[DEPTH]], s.decisions[2 * s.counters[DEPTH] + 1]
    for at in range(s.counters[TRAIL] - 3, mark - 3, -3):
        other = s.trail[at]
        s.floor[other] = s.trail[at + 1]
        if s.low[other] != s.trail[at + 2]:
            s.low[other] = s.trail[at + 2]
            touch(s, other)
    s.counters[TRAIL] = mark
    s.offset[buffer] = UNPLACED
    bridge(s, buffer, 1)
    touch(s, buffer)
    return buffer


def refuse(s: State, buffer: int) -> None:
    """Forbid its floor to `buffer` and to its twins."""
    floor = s.floor[buffer]
    lift(s, buffer, floor, floor + 1)
    for at in range(s.neighbours_at[buffer], s.neighbours_at[buffer + 1]):
        other = s.neighbours[at]
        twin = s.family[other] == s.family[buffer] and s.rank[other] == s.rank[buffer]
        if twin and s.offset[other] == UNPLACED and s.low[other] == floor:
            lift(s, other, floor, floor + 1)


def lift_waiting(s: State, capacity: int) -> None:
    """A waiting buffer lies at least as high as the lowest top that a neighbour can have.

    If no neighbour can take any of the room on its floor, it could slide down: a dead end.
    """
    for buffer in range(len(s.size)):
        if s.offset[buffer] != UNPLACED or s.low[buffer] == s.floor[buffer]:
            continue
        least, displaced = capacity, False
        for at in range(s.neighbours_at[buffer], s.neighbours_at[buffer + 1]):
            other = s.neighbours[at]
            if s.offset[other] == UNPLACED:
                least = min(least, s.low[other] + s.size[other])
                displaced |= s.low[other] < s.floor[buffer] + s.size[buffer]
                if displaced and least <= s.low[buffer]:
                    break
        if not displaced:
            least = capacity
        # Lifting is optional, so it gives way when the trail's spare half is used up.
        if least > s.low[buffer] and 2 * s.counters[TRAIL] < len(s.trail):
            lift(s, buffer, s.floor[buffer], least)


def clique_fits(s: State, clique: int, capacity: int) -> bool:
    """Whether, for each low, the members that must lie above it have room there."""
    first, end = s.members_at[clique], s.members_at[clique + 1]
    s.counters[WORK] += end - first
    for at in range(first + 1, end):
        buffer = s.members[at]
        low = s.low[buffer]
        while at > first and s.low[s.members[at - 1]] < low:
            s.members[at] = s.members[at - 1]
            at -= 1
        s.members[at] = buffer
    above, bottom = 0, FAR
    for at in range(first, end):
        buffer = s.members[at]
        if s.offset[buffer] == UNPLACED:
            above += s.size[buffer]
            bottom = s.low[buffer]
            if bottom + above > capacity:
                return False
    s.bottom[clique], s.slack[clique], s.stale[clique] = bottom, capacity - bottom - above, 0
    return True


def overfull_clique(s: State, capacity: int) -> int:
    for clique in range(len(s.stale)):
        if s.stale[clique] and not clique_fits(s, clique, capacity):
            s.failures[clique] += 1
            return clique
    return NONE


def in_valley(s: State, buffer: int) -> bool:
    for at in range(s.cliques_at[buffer], s.cliques_at[buffer + 1]):
        if s.bottom[s.cliques[at]] < s.floor[buffer]:
            return False
    return True


def count_choices(s: State) -> int:
    """Count the buffers that could go on each clique's bottom; negative outside a valley.

    Returns the lowest buffer that does not wait, under which nothing can get in any case.
    """
    for clique in range(len(s.choices)):
        s.choices[clique] = 0
    lowest = NONE
    for buffer in range(len(s.size)):
        if s.offset[buffer] == UNPLACED and s.low[buffer] == s.floor[buffer]:
            if lowest == NONE or s.floor[buffer] < s.floor[lowest]:
                lowest = buffer
            count = 1 if in_valley(s, buffer) else -len(s.size)
            for at in range(s.cliques_at[buffer], s.cliques_at[buffer + 1]):
                if s.bottom[s.cliques[at]] == s.floor[buffer]:
                    s.choices[s.cliques[at]] += count
    return lowest


def snugness(s: State, buffer: int) -> int:
    """A point for each end that meets a wall of the valley, and one more if it is level with it."""
    points = 0
    first, last = s.cliques[s.cliques_at[buffer]], s.cliques[s.cliques_at[buffer + 1] - 1]
    for side in (first - 1, last + 1):
        wall = s.bottom[side] if 0 <= side < len(s.bottom) else FAR
        points += int(wall != s.floor[buffer]) + int(wall == s.floor[buffer] + s.size[buffer])
    return points


def choose(s: State, capacity: int) -> int:
    """The snuggest buffer for a low clique that has few choices and has often failed, or NONE."""
    chosen = count_choices(s)
    most_urgent, urgency = NONE, 0.0
    for clique in range(len(s.choices)):
        if s.choices[clique] > 0:
            freedom = s.choices[clique] + int(s.slack[clique] > 0)
            score = (1 + s.failures[clique]) / (freedom * (0.02 + s.bottom[clique] / capacity))
            if score > urgency:
                most_urgent, urgency = clique, score
    if most_urgent == NONE:
        return chosen
    best = -FAR
    for at in range(s.members_at[most_urgent], s.members_at[most_urgent + 1]):
        buffer = s.members[at]
        on_bottom = s.low[buffer] == s.floor[buffer] == s.bottom[most_urgent]
        if on_bottom and s.offset[buffer] == UNPLACED:
            merit = snugness(s, buffer) * len(s.size) - s.rank[buffer]
            if merit > best:
                chosen, best = buffer, merit
    return chosen


def search(s: State, capacity: int, steps: int, restart: bool) -> int:
    """Go on for at most `steps` steps, from where the last call paused unless `restart`."""
    if restart:
        s.counters[DEPTH], s.counters[TRAIL], s.counters[LEFT] = 0, 0, len(s.size)
        for clique in range(len(s.stale)):
            s.bridges[clique], s.stale[clique] = 0, 1
        for buffer in range(len(s.size)):
            s.offset[buffer] = UNPLACED
            s.floor[buffer] = s.low[buffer] = settle(s, buffer, 0)
            bridge(s, buffer, 1)
    for _ in range(steps):
        s.counters[WORK] += len(s.size) + len(s.stale)
        lift_waiting(s, capacity)
        failed = overfull_clique(s, capacity)
        buffer = choose(s, capacity) if failed == NONE else NONE
        if buffer != NONE:
            place(s, buffer)
            if not s.counters[LEFT]:
                return FOUND
            continue
        # Placements in parts that have come apart from the failed one are not to blame.
        while buffer == NONE or (failed != NONE and not connected(s, buffer, failed)):
            if not s.counters[DEPTH]:
                return IMPOSSIBLE
            buffer = take_back(s)
        refuse(s, buffer)
    return PAUSED
