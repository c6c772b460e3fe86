"""Merges elementwise ops into their user, where each element is still computed exactly once."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate

from bufferkit_passes.tensor import bodies
from bufferkit_passes.tensor.bodies import Body, Step
from bufferkit_passes.tensor.graph import Compute, Graph, Node, Read, Use
from bufferkit_passes.tensor.maps import Map, composed, is_plain
from bufferkit_passes.tensor.rewriting import LocalPass
from bufferkit_passes.tensor.values import Result, Value

# Longer bodies save no memory, and make later stages slow.
_MOST_STEPS = 256


@dataclass(eq=False)
class _Group:
    """Ops that become one with the loops of `root`. Each member's map gives its loops."""

    root: Compute
    position: int
    members: dict[Compute, Map | None] = field(default_factory=dict)  # last first; None: the same
    steps: int = 0

    def map_of(self, member: Compute, map_: Map) -> Map:
        loops = self.members[member]
        return map_ if loops is None else composed(map_, loops)


def _merge(group: _Group) -> None:
    reads: dict[Read, int] = {}
    steps: dict[Step, int] = {}  # Equal steps are made once.
    for step in group.root.body.steps:
        if step[0].name == bodies.ACCUMULATOR:
            steps[step] = len(steps)
    computed: dict[Value, int] = {}
    for member in reversed(group.members):
        numbers = [0] * len(member.body.steps)
        for value, map_ in reversed(member.reads):
            if (number := computed.get(value)) is None:
                read = Read(value, map_ and group.map_of(member, map_))
                number = reads.setdefault(read, ~len(reads))
            numbers.append(number)
        for at, (operator, used) in enumerate(member.body.steps):
            numbers[at] = steps.setdefault(
                (operator, tuple([numbers[n] for n in used])), len(steps)
            )
        yields = tuple([numbers[n] for n in member.body.yields])
        computed[member.results[0]] = yields[0]
    group.root.reads, group.root.body = list(reads), Body(tuple(steps), yields)


def _drop_unused_results(node: Compute, uses: dict[Value, list[Use]]) -> bool:
    """A max often comes with an argmax that nobody reads."""
    kept = [number for number, result in enumerate(node.results) if uses[result]]
    if len(kept) in (0, len(node.results)):
        return False
    yields = tuple(node.body.yields[number] for number in kept)
    body, reads = bodies.pruned(node.body._replace(yields=yields), len(node.reads))
    steps = []
    for operator, used in body.steps:
        if operator.name == bodies.ACCUMULATOR:
            if int(operator.suffix) not in kept:
                return False
            operator = operator._replace(suffix=str(kept.index(int(operator.suffix))))
        steps.append((operator, used))
    node.body, node.reads = body._replace(steps=tuple(steps)), [node.reads[n] for n in reads]
    node.writes, node.results = [node.writes[n] for n in kept], [node.results[n] for n in kept]
    return True


class _Fuser:
    def __init__(self, graph: Graph) -> None:
        self.uses = graph.uses()
        self.group_of: dict[Node | None, _Group] = {}
        self.last_read = {
            v.base: at for at, node in enumerate(graph.nodes) for v in node.operands()
        }
        self.last_read |= {value.base: len(graph.nodes) for value in graph.outputs}
        heavy = (not (isinstance(n, Compute) and n.is_elementwise()) for n in graph.nodes)
        self.heavy_before = [0, *accumulate(heavy)]

    def join(self, node: Compute, at: int) -> bool:
        """Add `node` to the group of its users, if they are in one and read it in one way."""
        result = node.results[0]
        if not node.is_elementwise() or not (uses := self.uses[result]):
            return False
        group = self.group_of.get(uses[0].node)
        if group is None or group.steps + len(node.body.steps) > _MOST_STEPS:
            return False
        maps = set()
        for user, value in uses:
            if value is not result or self.group_of.get(user) is not group:
                return False
            assert isinstance(user, Compute)
            if any(write.initial is result for write in user.writes):
                return False
            maps |= {m and group.map_of(user, m) for v, m in user.reads if v is result}
        map_ = maps.pop() if len(maps) == 1 else None
        if map_ is None or len(map_) != len(group.root.extents) or not is_plain(map_):
            return False
        if self._prolongs_operands(node, at, group):
            return False
        written = node.writes[0].loops
        loops = tuple([map_[written.index(loop)] for loop in range(len(map_))])
        group.members[node] = None if map_ == written else loops
        group.steps += len(node.body.steps)
        self.group_of[node] = group
        return True

    def _prolongs_operands(self, node: Compute, at: int, group: _Group) -> bool:
        """Whether more than its result would stay live across other work."""
        if self.heavy_before[group.position] == self.heavy_before[at]:
            return False
        bases = {read.value.base for read in node.reads if isinstance(read.value.base, Result)}
        prolonged = sum(base.nbytes for base in bases if self.last_read[base] < group.position)
        return prolonged > 1.25 * node.results[0].nbytes


@dataclass(frozen=True)
class FuseElementwise(LocalPass):
    """Fuse elementwise ops into their user, only where each element is still computed once.

    Nothing is fused into a matmul or convolution, or into a user that broadcasts it.
    """

    name = "fuse-elementwise"

    def rewrite_one(self, graph: Graph) -> int:
        fuser, changes = _Fuser(graph), 0
        kept: list[Node] = []
        groups = []
        for at in range(len(graph.nodes) - 1, -1, -1):
            node = graph.nodes[at]
            if isinstance(node, Compute):
                changes += len(node.results) > 1 and _drop_unused_results(node, fuser.uses)
                if fuser.join(node, at):
                    changes += 1
                    continue
                if not node.is_contraction():
                    groups.append(_Group(node, at, {node: None}, len(node.body.steps)))
                    fuser.group_of[node] = groups[-1]
            kept.append(node)
        for group in groups:
            if len(group.members) > 1:
                _merge(group)
        graph.nodes = kept[::-1]
        if changes:
            graph.remove_dead_nodes()
        return changes
