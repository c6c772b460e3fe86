"""A function as its buffers see it: variables, the steps that touch them, and where they merge.

Region ops and `cf` blocks get one form: a graph whose edges forward variables to the parameters
of a node. A region op is a single step of its block and has a graph of its own, so the work done
inside it does not depend on how much is live around it.

    scf.if     entry -> then, else -> exit(results)
    scf.for    entry -> head(carried) -> body -> head;  head -> exit
    scf.while  entry -> before(arguments) -> head(forwarded) -> after -> before;  head -> exit

Fields that hold IR are None where they do not apply, such as the block of a junction.

Positions number steps and nodes so that a definition comes before everything that it dominates.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import is_public

# What a variable may be, as bits. They spread along links; see `aliases.spread_traits`.
PART = 1  # a view of part of an allocation
SHIFTED = 2  # a view whose base pointer differs from its allocation's
FRESH = 4  # memory allocated during this call
SHARED = 8  # memory that other code can reach and write: a mutable global, a loaded buffer
FIXED = 16  # memory on the stack, in an arena or in a constant
MARKED = 32  # an allocation of this function whose frees an earlier run placed
FIRST_ARGUMENT = 64  # argument k is FIRST_ARGUMENT << k


class Alias(NamedTuple):
    """An SSA value as a variable, and the traits that the views on the way add."""

    variable: Variable
    traits: int = 0


@dataclass(eq=False, slots=True, repr=False)
class Variable:
    """An SSA buffer with all its views, or a stand-in: a token, pointer or tensor for one."""

    value: ir.Value
    position: int  # of its definition
    number: int  # unique and increasing, so that results never depend on hash order
    op: ir.Operation = None  # None for a parameter
    last: int = 0  # the last position at which it is live
    traits: int = 0
    releases: frozenset[str] = frozenset()  # the ops that free the allocations it may be
    sources: list[Alias] = field(default_factory=list)  # what may flow into it
    twins: list[Variable] = field(default_factory=list)  # the other results of its call
    stand_in: bool = False
    node: Node | None = None  # of a parameter
    call: Step | None = None  # of a call's result
    weak: bool = False  # a stand-in that is probably plain data, so losing track of it is no error
    contents: Variable | None = None  # a stand-in for what is stored in it


class Kind(Enum):
    USE = auto()
    ALLOCATE = auto()
    BORROW = auto()  # defines variables that are one of their sources, or not ours
    FREE = auto()
    CALL = auto()
    NESTED = auto()  # a region op whose control flow is known
    SCOPE = auto()  # any other region op: it borrows what it captures
    STORE = auto()  # the subject is stored in the last of the uses
    CLEAR = auto()  # the subject's stored buffers are no longer needed
    HAND_OVER = auto()  # the subject is behind a returned tensor
    ESCAPE = auto()  # the subject goes where its end cannot be told


@dataclass(eq=False, slots=True, repr=False)
class Step:
    kind: Kind
    op: ir.Operation
    following: ir.Operation  # the next op of the block
    position: int
    uses: list[Variable]
    defines: list[Variable] = field(default_factory=list)
    dying: list[Variable] = field(default_factory=list)  # not used again within the graph
    subject: Variable | None = None
    reason: str = ""  # of an escape
    graphs: tuple[Graph, ...] = ()
    call: Call | None = None


@dataclass(eq=False, slots=True, repr=False)
class Call:
    name: str  # empty for an indirect call
    arguments: dict[int, Alias]
    results: dict[int, Variable]
    callee: Flow | None = None  # None when the body is not in the module


@dataclass(eq=False, slots=True, repr=False)
class Edge:
    source: Node
    target: Node
    op: ir.Operation = None  # the op whose operands it forwards
    first_operand: int = 0
    successor: int = 0
    arguments: dict[int, Alias] = field(default_factory=dict)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """A block, or a junction: a point that has no place for code, such as a loop's head."""

    block: ir.Block = None
    is_merge: bool = False  # its edges forward values, or there may be several
    receivers: list[list[ir.Value]] = field(default_factory=list)  # the names of its parameters
    receiving_block: ir.Block = None
    receives_results: bool = False
    empty_region: ir.Region = None  # a missing else, which gets a block if it needs code
    parameters: dict[int, Variable] = field(default_factory=dict)
    first_op: ir.Operation = None
    steps: list[Step] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    incoming: list[Edge] = field(default_factory=list)
    index: int = -1  # in its graph, once it has been read
    depth: int = 0  # the nesting at which its parameters are visible
    start: int = 0
    end: int = 0
    region_entry: Node | None = None  # for a block that is not the first of its region
    region_end: int = 0  # for one that is
    dominated_up_to: int = -1  # visible variables up to this position dominate the node
    live: set[Variable] = field(default_factory=set)  # at its start, parameters included


@dataclass(eq=False, slots=True, repr=False)
class Graph:
    op: ir.Operation
    parent: Graph | None
    start: int
    depth: int
    end: int = 0
    nodes: list[Node] = field(default_factory=list)  # in reverse post-order; the exit is last
    exit: Node = field(default_factory=Node)
    captured: list[Variable] = field(default_factory=list)
    is_scope: bool = False
    repeats: bool = False
    branches_back: bool = False  # its own blocks form a cycle
    matters: bool = False  # something in it allocates, frees, stores or forwards a buffer
    calls: dict[str, Call] = field(default_factory=dict)  # one per callee, at any depth


@dataclass(eq=False, slots=True, repr=False)
class Flow:
    """One function."""

    op: ir.Operation
    name: str
    graph: Graph
    arguments: dict[int, Variable] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    alias_of: dict[ir.Value, Alias] = field(default_factory=dict)
    steps: list[tuple[Step, Graph]] = field(default_factory=list)  # at every depth, in order
    graphs: list[Graph] = field(default_factory=list)
    unreachable: list[ir.Block] = field(default_factory=list)
    referenced: list[str] = field(default_factory=list)  # symbols named other than by a call
    callers: list[tuple[Flow, Step]] = field(default_factory=list)
    address_taken: bool = False
    recursive: bool = False

    @property
    def results(self) -> dict[int, Variable]:
        return self.graph.exit.parameters

    @property
    def is_public(self) -> bool:
        return is_public(self.op)


@dataclass(slots=True)
class Surroundings:
    """What reading a function needs to know about the rest of its module."""

    constant_globals: set[str] = field(default_factory=set)
    stand_in_results: dict[str, set[int]] = field(default_factory=dict)  # by callee


def number_of(variable: Variable) -> int:
    return variable.number
