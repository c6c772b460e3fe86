"""`scf.index_switch` as `scf.if`s, whose aliasing upstream's analysis follows exactly."""

from __future__ import annotations

from bufferkit_passes import editing
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder


def switch_to_ifs(switch: ir.Operation) -> None:
    """The tests form a balanced tree, so that many cases do not nest deeply."""
    default, *regions = list(switch.regions)
    cases = list(zip(switch.attributes["cases"], regions, strict=True))
    builder, selector = Builder(switch, switch.location), switch.operands[0]
    types = [result.type for result in switch.results]
    rank = builder.index(len(cases))
    for position, (number, _) in enumerate(cases):
        matches = builder.compare("eq", selector, builder.index(number))
        rank = builder.value("arith.select", [matches, builder.index(position), rank])
    leaves = [*regions, default]

    def choose(builder: Builder, low: int, high: int) -> list[ir.Value]:
        middle = (low + high) // 2
        test = builder.compare("ult", rank, builder.index(middle))
        op = builder.op("scf.if", [test], types, regions=2)
        for region, (start, stop) in zip(op.regions, [(low, middle), (middle, high)], strict=True):
            if stop - start == 1:
                leaves[start].blocks[0].append_to(region)
            else:
                inside = Builder(region.blocks.append(), switch.location)
                inside.op("scf.yield", choose(inside, start, stop))
        return [*op.results]

    if cases:
        results = choose(builder, 0, len(leaves))
    else:
        only = builder.op("scf.execute_region", results=types, regions=1)
        default.blocks[0].append_to(only.regions[0])
        results = [*only.results]
    editing.replace(switch, results)
