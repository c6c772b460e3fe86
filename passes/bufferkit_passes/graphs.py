"""Strongly connected components, without recursion."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def post_order(
    roots: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]], seen: set[_Node]
) -> list[_Node]:
    """The nodes reachable from `roots` and not yet `seen`, each after those first reached by it."""
    order: list[_Node] = []
    stack: list[tuple[_Node | None, Iterator[_Node]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(successors(node))))
                break
        else:
            if (finished := stack.pop()[0]) is not None:
                order.append(finished)
    return order


def strong_components(
    nodes: list[_Node], successors: Callable[[_Node], Iterable[_Node]]
) -> list[list[_Node]]:
    """Kosaraju's algorithm. A component comes after all that it reaches."""
    predecessors: dict[_Node, list[_Node]] = {node: [] for node in nodes}
    for node in nodes:
        for successor in successors(node):
            predecessors[successor].append(node)
    seen: set[_Node] = set()
    order = post_order(nodes, predecessors.__getitem__, set())
    return [post_order([node], successors, seen) for node in reversed(order) if node not in seen]
