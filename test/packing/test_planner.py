"""The planner against brute force, and its contract."""

import itertools
import random
import subprocess
import sys

import pytest

from bufferkit import Error
from bufferkit.planning import ALGORITHMS, Buffer, DoesNotFit, Pool, memory_pressure, plan
from bufferkit_passes.packing import algorithms, first_fit, heuristics, search


def clash(a, b):
    def moments(buffer):
        if buffer.lower is None:
            return set()
        dead = {t for start, end in buffer.gaps for t in range(start, end)}
        return set(range(buffer.lower, buffer.upper)) - dead

    return bool(a.name in b.conflicts or b.name in a.conflicts or moments(a) & moments(b))


def least_height(buffers):
    """Some order of first fit is optimal."""
    clashing = {(a.name, b.name) for a in buffers for b in buffers if clash(a, b)}
    heights = []
    for order in itertools.permutations(b for b in buffers if b.offset is None):
        placed = [(b, b.offset) for b in buffers if b.offset is not None]
        for buffer in order:
            taken = [(at, at + b.size) for b, at in placed if (b.name, buffer.name) in clashing]
            offset = 0
            while any(low < offset + buffer.size and offset < high for low, high in taken):
                offset += buffer.alignment
            placed.append((buffer, offset))
        heights.append(max((at + b.size for b, at in placed), default=0))
    return min(heights)


def random_buffers(draw, count, pools=()):
    buffers = []
    for i in range(count):
        lower = draw.randrange(4)
        upper = lower + draw.randint(1, 4)
        timed = draw.random() < 0.85
        alignment = draw.choice([1, 1, 1, 2, 3, 4])
        buffers.append(
            Buffer(
                str(i),
                draw.randint(1, 6),
                *((lower, upper) if timed else ()),
                alignment=alignment,
                offset=alignment * draw.randrange(4) if i == 0 and draw.random() < 0.5 else None,
                conflicts=[str(j) for j in range(i) if draw.random() < (0.05 if timed else 0.6)],
                gaps=[(lower + 1, upper - 1)] if timed and upper > lower + 2 and i % 2 else (),
                pools=draw.sample(pools, draw.randint(0, len(pools))),
            )
        )
    return buffers


def perfect_packing(seed, count):
    """Buffers that fill 4,096 bytes at every moment."""
    draw = random.Random(seed)
    pieces = [(0, 1024, 4096)]
    while len(pieces) < count:
        lower, upper, size = pieces.pop(draw.randrange(len(pieces)))
        if upper - lower > 1 and draw.random() < 0.5:
            cut = draw.randrange(lower + 1, upper)
            pieces += [(lower, cut, size), (cut, upper, size)]
        else:
            cut = draw.randrange(size)
            pieces += [(lower, upper, part) for part in (cut, size - cut) if part]
    return [Buffer(str(i), size, lower, upper) for i, (lower, upper, size) in enumerate(pieces)]


@pytest.fixture
def poor_heuristics(monkeypatch):
    """Leaves all the work to the search."""

    def stacked(problem):
        offsets, top = [], 100
        for i, size in enumerate(problem.sizes):
            top += -top % problem.alignments[i]
            offsets.append(problem.pins.get(i, top))
            top += size
        yield offsets

    monkeypatch.setattr(heuristics, "portfolio", stacked)


def test_search_finds_and_proves_the_optimum(poor_heuristics):
    draw = random.Random(1)
    for _ in range(250):
        buffers = random_buffers(draw, draw.randint(1, 6))
        found = plan(buffers, algorithm="exact")
        assert (found.workspace_size, found.optimal) == (least_height(buffers), True), buffers


def test_pools_fit_whenever_some_assignment_does():
    draw = random.Random(2)
    outcomes = set()
    for _ in range(150):
        pools = [Pool(name, draw.randint(4, 11)) for name in "ab"]
        buffers = random_buffers(draw, 5, ["a", "b"])
        possible = any(
            all(
                least_height([b for b, p in zip(buffers, choice, strict=True) if p == pool.name])
                <= pool.capacity
                for pool in pools
            )
            for choice in itertools.product(*(b.pools or "ab" for b in buffers))
        )
        outcomes.add(possible)
        if possible:
            plan(buffers, pools)
        else:
            with pytest.raises(DoesNotFit) as caught:
                plan(buffers, pools)
            assert caught.value.shortfall > 0
    assert outcomes == {True, False}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_arrays_and_lists_give_the_same_valid_plan(algorithm, monkeypatch):
    pools = [Pool("a", 40), Pool("b")]
    buffers = random_buffers(random.Random(3), 30)
    listed = plan(buffers, pools, algorithm=algorithm, steps=50)
    for a, b in itertools.combinations(buffers, 2):
        (pool_a, at_a), (pool_b, at_b) = listed.placements[a.name], listed.placements[b.name]
        if pool_a == pool_b and clash(a, b):
            assert at_a + a.size <= at_b or at_b + b.size <= at_a
    monkeypatch.setattr(first_fit, "_MOST_LISTED_CONFLICTS", 0)
    assert plan(buffers, pools, algorithm=algorithm, steps=50) == listed


def test_compiled_search_packs_a_tight_instance_repeatably(poor_heuristics, monkeypatch):
    monkeypatch.setattr(search, "_INTERPRETED_WORK", 0)
    buffers = perfect_packing(0, 120)
    found = plan(buffers, [Pool("sram", 4096)])
    assert found.optimal and found.pool_sizes == {"sram": 4096}
    assert plan(buffers, [Pool("sram", 4096)]) == found


def test_ctrl_c_keeps_the_best_plan(poor_heuristics):
    def interrupt(progress):
        raise KeyboardInterrupt

    found = plan(perfect_packing(1, 12), algorithm="exact", progress=interrupt)
    assert found.interrupted and not found.optimal and len(found.placements) >= 12


def test_problems_too_large_to_search_keep_the_heuristic_plan(poor_heuristics, monkeypatch):
    monkeypatch.setattr(algorithms, "MAX_CONFLICTS", 1)
    monkeypatch.setattr(search.Search, "__init__", None)
    assert not plan(perfect_packing(1, 12), algorithm="exact").optimal


def test_a_large_graph_needs_neither_numba_nor_mlir():
    script = """
import sys
from bufferkit.planning import Buffer, plan
kept = [Buffer(f"a{i}", 64 * (1 + i % 7), i, 4000 - i) for i in range(2000)]
brief = [Buffer(f"t{i}", 64 * (1 + i % 5), i, i + 2) for i in range(4000)]
found = plan(kept + brief)
assert found.workspace_size <= 1.01 * found.pressure
assert not {"numba", "mlir", "torch_mlir"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_pools_kinds_and_totals():
    buffers = [
        Buffer("x", 60, 0, 2, kind="input"),
        Buffer("t", 80, 1, 3),
        Buffer("y", 50, 2, 4, kind="output"),
        Buffer("w1", 7, 0, 1, pools=["flash"]),
        Buffer("w2", 8, 3, 4, pools=["flash"], alignment=8),
        Buffer("nothing", 0, 0, 4),
    ]
    found = plan(buffers, [Pool("sram", 100), Pool("dram"), Pool("flash", kind="constant")])
    assert found.pool_sizes == {"sram": 80, "dram": 60, "flash": 15}
    assert (found.workspace_size, found.pressure, found.optimal) == (140, 140, False)
    assert (found.inputs, found.outputs) == ({"x": ("dram", 0)}, {"y": ("dram", 0)})


def test_a_buffer_without_lifetime_or_conflicts_is_always_live():
    assert memory_pressure([Buffer("a", 1), Buffer("b", 2, 5, 6)]) == 3
    assert plan([Buffer("a", 1, conflicts=()), Buffer("b", 2, 5, 6)]).workspace_size == 2
    assert plan([]).workspace_size == 0


def test_failure_names_the_shortfall_and_the_live_buffers():
    buffers = [Buffer("a", 60, 0, 3), Buffer("b", 70, 2, 5), Buffer("c", 10, 4, 6)]
    with pytest.raises(DoesNotFit, match=r"30 short.*time 2: 'b' \(70\), 'a' \(60\)") as caught:
        plan(buffers, [Pool("sram", 100)])
    error = caught.value
    assert (error.shortfall, error.time, error.live, error.proved) == (30, 2, ("b", "a"), True)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ({"a": 0, "b": 4}, "share memory"),
        ({"a": 0}, "no placement"),
        ({"a": 0, "b": 9}, "not aligned"),
        ({"a": -8, "b": 8}, "before the pool"),
        ({"a": 0, "b": 12}, "past the capacity"),
        ({"a": ("other", 0), "b": 8}, "candidate"),
        ({"a": 0.0, "b": 8}, "whole number"),
        (None, "mapping"),
    ],
)
def test_a_users_algorithm_is_checked(answer, complaint):
    buffers, pools = [Buffer("a", 8, 0, 2), Buffer("b", 8, 1, 3, alignment=4)], [Pool("p", 16)]
    assert plan(buffers, pools, algorithm=lambda *_: {"a": 0, "b": ("p", 8)}).optimal
    with pytest.raises(Error, match=complaint):
        plan(buffers, pools, algorithm=lambda *_: answer)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: Buffer("a", -1, 0, 1), "size must be at least 0"),
        (lambda: Buffer("a", 1, 2, 1), "before it starts"),
        (lambda: Buffer("a", 1, 2), "both lower and upper"),
        (lambda: Buffer("a", 1, alignment=4, offset=2), "not a multiple"),
        (lambda: plan([Buffer("a", 1), Buffer("a", 1)]), "two buffers"),
        (lambda: plan([Buffer("a", 1, conflicts=["z"])]), "no buffer"),
        (lambda: plan([Buffer("a", 1, pools=["z"])]), "does not exist"),
        (lambda: plan([Buffer("a", 4, offset=0), Buffer("b", 4, offset=2)]), "pinned"),
        (lambda: plan([Buffer("a", 1 << 63)]), "add up"),
        (lambda: plan([], algorithm="best"), "unknown algorithm"),
    ],
)
def test_mistakes_are_explained(mistake, complaint):
    with pytest.raises(Error, match=complaint):
        mistake()
