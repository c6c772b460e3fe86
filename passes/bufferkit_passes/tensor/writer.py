"""Prints a graph as a function in MLIR's syntax, which parses faster than ops can be built.

The function takes the IR values that the graph refers to, and returns its outputs.
"""

from __future__ import annotations

from bufferkit_passes.tensor import bodies
from bufferkit_passes.tensor.extents import Extent
from bufferkit_passes.tensor.graph import Assemble, Compute, Loop
from bufferkit_passes.tensor.maps import Linear, Map, as_linear
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.printer import Printer, Text
from bufferkit_passes.tensor.values import (
    Box,
    Element,
    Iota,
    Outside,
    Result,
    Scalar,
    Slice,
    Splat,
    Value,
    views_of,
)


class GraphWriter:
    """Writes one graph; the body of a loop gets a writer of its own."""

    def __init__(self, printer: Printer, memory: Memory, outer: GraphWriter | None = None) -> None:
        self.printer, self.graph, self.memory, self.outer = printer, memory.graph, memory, outer
        self.names: dict[Value, Text] = {}  # for a pad or concat, its latest version
        self.destinations: dict[Value, tuple[Text, Box]] = {}
        self.opened: set[Value] = set()

    def write(self) -> None:
        for node in self.graph.nodes:
            self.printer.locate(node.origin)
            if isinstance(node, Compute):
                self._compute(node)
            elif isinstance(node, Assemble):
                self._assemble(node)
            elif isinstance(node, Loop):
                self._loop(node)

    def text(self, value: Value) -> Text:
        printer = self.printer
        if isinstance(value, Scalar):
            return printer.scalar(value)
        if isinstance(value, Splat):
            return printer.filled(printer.empty(value.shape, value.element), value.scalar)
        text = self._stored(value.base)
        for view in views_of(value):
            if isinstance(view, Slice):
                text = printer.slice(text, view.box, view.strides)
            else:
                text = printer.reshape(text, view.shape)
        return text

    def _stored(self, value: Value) -> Text:
        writer: GraphWriter | None = self
        while writer:
            if home := writer.memory.homes.get(value):
                return self.printer.slice(writer.names[home.whole], home.box)
            if value in writer.names:
                return writer.names[value]
            writer = writer.outer
        assert isinstance(value, Outside)
        return self.printer.outside(value)

    def _destination(self, result: Value, initial: Value | None) -> Text:
        """The tensor to make `result` in, holding `initial`."""
        if result in self.memory.updated:
            initial = None  # It is there already.
        if initial is not None and not isinstance(initial, Splat):
            return self.text(initial)
        if home := self.memory.homes.get(result):
            self._open(home.within)
            text = self.printer.slice(self.names[home.whole], home.box, shared=False)
        elif result in self.destinations:
            text = self.printer.slice(*self.destinations[result], shared=False)
        else:
            text = self.printer.empty(result.shape, result.element)
        return self.printer.filled(text, initial.scalar if initial else None)

    def _define(self, result: Value, text: Text) -> None:
        if home := self.memory.homes.get(result):
            self.names[home.whole] = self.printer.insert(text, self.names[home.whole], home.box)
        else:
            self.names[result] = text

    def _open(self, result: Result) -> None:
        """Make room for a pad or concat, and for those around it, with the padding in place."""
        unopened: list[Result] = []
        next_: Result | None = result
        while next_ and next_ not in self.opened:
            unopened.append(next_)
            next_ = home.within if (home := self.memory.homes.get(next_)) else None
        for value in reversed(unopened):
            assert isinstance(value.node, Assemble)
            self.opened.add(value)
            if value.node.padding or value not in self.memory.homes:
                splat = Splat(value.shape, value.element, value.node.padding)
                self._define(value, self._destination(value, splat))

    def _assemble(self, node: Assemble) -> None:
        result = node.results[0]
        self._open(result)
        home = self.memory.homes.get(result)
        whole = home.whole if home else result
        for piece, box in node.pieces:
            if piece in self.memory.homes and self.memory.homes[piece].within is result:
                continue
            box = home.box.narrowed(box) if home else box
            if isinstance(piece, Splat):
                part = self.printer.slice(self.names[whole], box, shared=False)
                text = self.printer.filled(part, piece.scalar)
            else:
                text = self.text(piece)
            self.names[whole] = self.printer.insert(text, self.names[whole], box)

    def _loop(self, node: Loop) -> None:
        printer = self.printer
        inner = GraphWriter(printer, self.memory.within(node), self)
        starts, carried, boxes = [], [], []
        for result, (axis, state, initial), piece in zip(
            node.results, node.yields, node.body.outputs, strict=True
        ):
            earlier = self.memory.overwritten.get(result) or self.memory.updated.get(result)
            overwritten = None if axis is None else earlier
            starts.append(self._destination(result, overwritten or initial))
            carried.append(starts[-1]._replace(name=printer.new_name()))
            if stand_in := overwritten or state:
                inner.names[stand_in] = carried[-1]
            box = None if axis is None else node.box_of(result, axis)
            boxes.append(box)
            if box and piece in inner.memory.placed:
                inner.destinations[piece] = carried[-1], box
        with printer.loop(node.counter, node.pieces, starts, carried) as (results, yields):
            inner.write()
            for piece, whole, box in zip(node.body.outputs, carried, boxes, strict=True):
                yields.append(
                    printer.insert(inner.text(piece), whole, box) if box else inner.text(piece)
                )
        for result, text in zip(node.results, results, strict=True):
            self._define(result, text)

    def _compute(self, node: Compute) -> None:
        printer = self.printer
        outs = [
            self._destination(result, write.initial)
            for result, write in zip(node.results, node.writes, strict=True)
        ]
        ins: list[Text] = []
        maps: list[Map] = []
        prologue: list[str] = []
        operands: list[Text] = []  # what the body calls each read
        for value, map_ in node.reads:
            if isinstance(value, Iota):
                assert map_ is not None
                operands.append(self._index(as_linear(map_[0]), value.start, prologue))
            elif value is self.memory.updated.get(node.results[0]):
                operands.append(Text("%out0", None, value.element))
            elif map_ is None:
                operands.append(self.text(value))
            else:
                operands.append(Text(f"%in{len(ins)}", None, value.element))
                ins.append(self.text(value))
                maps.append(map_)
        out_maps = [write.loops for write in node.writes]
        indexed = {index for map_ in (*maps, *out_maps) for index in map_}
        for loop, extent in enumerate(node.extents):
            if loop not in indexed:  # Linalg learns each loop's extent from some operand.
                ins.append(printer.empty((extent,), Element("i8", 1)))
                maps.append((loop,))
        kinds = [node.is_parallel(loop) for loop in range(len(node.extents))]
        lines = prologue + _body_lines(node.body, operands, printer.location)
        results = printer.generic(ins, outs, (*maps, *out_maps), tuple(kinds), lines)
        for result, text in zip(node.results, results, strict=True):
            self._define(result, text)

    def _index(self, index: Linear, start: Extent, lines: list[str]) -> Text:
        """Add to `lines` the steps that compute `start + index`."""
        printer = self.printer

        def step(text: str) -> str:
            lines.append(f"%i{len(lines)} = {text} : index {printer.location}")
            return f"%i{len(lines) - 1}"

        terms = [printer.extent(n) for n in (start, index.constant) if n != 0]
        for loop, coefficient in index.terms:
            terms.append(step(f"linalg.index {loop}"))
            if coefficient != 1:
                terms[-1] = step(f"arith.muli {terms[-1]}, {printer.extent(coefficient)}")
        total = terms[0] if terms else printer.extent(0)
        for term in terms[1:]:
            total = step(f"arith.addi {total}, {term}")
        return Text(total, None, Element("index", 8))


def _body_lines(body: bodies.Body, reads: list[Text], location: str) -> list[str]:
    # Steps come first and reads last, reversed, so that `~n` finds the n-th read.
    names = [f"%s{number}" for number in range(len(body.steps))]
    names += [read.name for read in reversed(reads)]
    lines = []
    for number, (operator, used) in enumerate(body.steps):
        name, suffix, type_, own_location = operator
        if name == bodies.ACCUMULATOR:
            names[number] = f"%out{suffix}"
        elif name == bodies.GATHER:
            tensor, indices = reads[~used[0]], ", ".join([names[n] for n in used[1:]])
            lines.append(f"%s{number} = {name} {tensor.name}[{indices}] : {tensor.type} {location}")
        else:
            call = f'"{name}"({", ".join([names[n] for n in used])}){suffix}'
            lines.append(f"%s{number} = {call} {location}" if type_ else f"{call} {own_location}")
    return [*lines, f"linalg.yield {', '.join([names[n] for n in body.yields])}"]
