"""What a variable may be on any path, regardless of order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from bufferkit_passes.analysis.flow import (
    FIRST_ARGUMENT,
    FRESH,
    MARKED,
    PART,
    Alias,
    Call,
    Flow,
    Variable,
)
from bufferkit_passes.analysis.sizes import has_identity_layout

_MALLOC = frozenset({"memref.dealloc"})


def argument_indices(traits: int) -> Iterator[int]:
    """The function arguments that a variable with these traits may be."""
    bits = traits // FIRST_ARGUMENT
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def returned_arguments(flow: Flow) -> dict[int, int]:
    """The results that are all of one argument on every path, and that argument."""
    found = {}
    for index, result in flow.results.items():
        arguments = list(argument_indices(result.traits))
        if len(arguments) == 1 and result.traits % FIRST_ARGUMENT == 0 and not result.stand_in:
            found[index] = arguments[0]
    return found


def _link_results(call: Call) -> None:
    """Give a call's results what the callee's have, with its arguments replaced by the call's."""
    for index, result in call.results.items():
        if call.callee is None:
            result.traits |= FRESH | (0 if has_identity_layout(result.value.type) else PART)
            result.releases = _MALLOC
        elif returned := call.callee.results.get(index):
            own_traits = returned.traits % FIRST_ARGUMENT & ~MARKED
            result.traits |= own_traits
            result.releases |= returned.releases
            passed = [call.arguments[i] for i in argument_indices(returned.traits)]
            result.sources = [Alias(variable, traits | own_traits) for variable, traits in passed]
    if call.callee is not None:
        for result in call.results.values():  # Results may be one allocation, as in `return a, a`.
            result.twins = [other for other in call.results.values() if other is not result]


def sinks_of(flow: Flow) -> dict[Variable, list[Alias]]:
    """For each variable, those that it flows into directly."""
    sinks: dict[Variable, list[Alias]] = defaultdict(list)
    for variable in flow.variables:
        for source, traits in variable.sources:
            sinks[source].append(Alias(variable, traits))
    return sinks


def spread_traits(flow: Flow) -> bool:
    """Spread traits and releases from sources to sinks. Returns whether a result's changed."""
    before = [(result.traits, result.releases) for result in flow.results.values()]
    for step, _ in flow.steps:
        if step.call and step.call.results:
            _link_results(step.call)
    sinks = sinks_of(flow)
    pending = [variable for variable in reversed(flow.variables) if variable in sinks]
    while pending:
        source = pending.pop()
        for sink, added in sinks.get(source, ()):
            traits = sink.traits | source.traits | added
            if traits != sink.traits or not source.releases <= sink.releases:
                sink.traits, sink.releases = traits, sink.releases | source.releases
                pending.append(sink)
    return before != [(result.traits, result.releases) for result in flow.results.values()]


def reachable(
    starts: Iterable[Variable], neighbours: Callable[[Variable], Iterable[Variable]]
) -> list[Variable]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for variable in found:
        for neighbour in neighbours(variable):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def alias_classes(flow: Flow) -> dict[Variable, list[Variable]]:
    """For each variable, all those that it is linked with in either direction. Lists are shared."""
    sinks = sinks_of(flow)

    def linked(variable: Variable) -> list[Variable]:
        links = variable.sources + sinks.get(variable, [])
        return [link.variable for link in links] + variable.twins

    classes: dict[Variable, list[Variable]] = {}
    for variable in flow.variables:
        if variable not in classes:
            members = reachable([variable], linked)
            classes |= dict.fromkeys(members, members)
    return classes
