"""The syntax of the few ops that a graph is written with."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from bufferkit_passes.bindings import ir
from bufferkit_passes.tensor.extents import Extent, Product, Shape, Unknown, product, without_units
from bufferkit_passes.tensor.maps import Map, map_text
from bufferkit_passes.tensor.values import Box, Element, Outside, Scalar


@functools.lru_cache(maxsize=4096)
def _type_text(shape: Shape | None, element: str) -> str:
    if shape is None:
        return element
    return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in shape)}{element}>"


class Text(NamedTuple):
    """An SSA value that has been printed. A scalar has no shape."""

    name: str
    shape: Shape | None
    element: Element

    @property
    def type(self) -> str:
        return _type_text(self.shape, self.element.text)


def _names(texts: Sequence[Text]) -> str:
    return ", ".join([text.name for text in texts])


def _types(texts: Sequence[Text]) -> str:
    return ", ".join([text.type for text in texts])


def _common_groups(source: Shape, target: Shape) -> tuple[list[list[int]], list[list[int]]]:
    """The finest grouping of both shapes' axes in which the groups are equally large."""
    total = product(source)
    ends = [
        {product(shape[:end]): end for end in range(1, len(shape) + 1)}
        for shape in (source, target)
    ]
    shared = [size for size in ends[0] if size in ends[1] and (size != 1 or total == 1)]
    grouped = []
    for end_of in ends:
        stops = [end_of[size] for size in shared]
        grouped.append([list(range(a, b)) for a, b in zip([0, *stops], stops, strict=False)])
    return grouped[0], grouped[1]


class Printer:
    def __init__(self, default_location: ir.Operation) -> None:
        self.aliases: dict[Any, tuple[str, str]] = {}  # name and definition
        self.lines: list[str] = []
        self.arguments: dict[ir.Value, tuple[str, str]] = {}  # name and type
        self.known: dict[Any, Any] = {}  # pure values that are visible from here
        self.count = 0
        self.location = ""
        self.locate(default_location)

    def function(self, results: list[tuple[str, str]]) -> str:
        """All that was printed, as a function that returns these names and types."""
        header = [f"{name} = {definition}" for name, definition in self.aliases.values()]
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in self.arguments.values())
        names, types = (", ".join(entry[n] for entry in results) for n in range(2))
        header.append(f"func.func @segment({arguments}) -> ({types}) {{")
        return "\n".join(
            [*header, *self.lines, f"return {names} : {types}" if results else "return", "}"]
        )

    def locate(self, op: ir.Operation) -> None:
        if op not in self.aliases:
            self.aliases[op] = f"#l{len(self.aliases)}", str(op.location)
        self.location = f"loc({self.aliases[op][0]})"

    def new_name(self) -> str:
        self.count += 1
        return f"%{self.count}"

    def op(self, text: str) -> str:
        name = self.new_name()
        self.lines.append(f"{name} = {text} {self.location}")
        return name

    def _pure(self, text: str) -> str:
        if text not in self.known:
            self.known[text] = self.op(text)
        return self.known[text]

    def _argument(self, value: ir.Value, type_: str | None = None) -> tuple[str, str]:
        if value not in self.arguments:
            self.arguments[value] = f"%a{len(self.arguments)}", type_ or str(value.type)
        return self.arguments[value]

    def outside(self, value: Outside) -> Text:
        name, _ = self._argument(value.source, _type_text(value.shape, value.element.text))
        return Text(name, value.shape, value.element)

    def scalar(self, value: Scalar) -> Text:
        source = value.source
        if isinstance(source, str):
            name = self._pure(f"arith.constant {source}")
        elif isinstance(source, int | Product):
            name = self.extent(source)
        else:
            name, _ = self._argument(source, value.element.text)
        return Text(name, None, value.element)

    def extent(self, extent: Extent) -> str:
        if isinstance(extent, int):
            return self._pure(f"arith.constant {extent} : index")
        names = [self._unknown(entry) for entry in extent.unknowns]
        total = names.pop() if extent.factor == 1 else self.extent(extent.factor)
        for name in names:
            total = self._pure(f"arith.muli {name}, {total} : index")
        return total

    def _unknown(self, wanted: Unknown) -> str:
        stack = [wanted]
        while stack:
            entry = stack[-1]
            parts = entry.parts if entry.kind == "sum" else ()
            inner = [u for part in parts if not isinstance(part, int) for u in part.unknowns]
            if missing := [u for u in inner if u not in self.known]:
                stack += missing
            elif stack.pop() not in self.known:
                self.known[entry] = self._computed(entry)
        return self.known[wanted]

    def _computed(self, entry: Unknown) -> str:
        first, second = entry.parts
        if entry.kind == "sum":
            return self.op(f"arith.addi {self.extent(first)}, {self.extent(second)} : index")
        name, type_ = self._argument(first)
        if entry.kind == "axis":
            return self.op(f"tensor.dim {name}, {self.extent(second)} : {type_}")
        return name if type_ == "index" else self.op(f"arith.index_cast {name} : {type_} to index")

    def _mixed(self, extents: Shape) -> str:
        return ", ".join([str(n) if isinstance(n, int) else self.extent(n) for n in extents])

    def _box(self, box: Box, strides: Shape | None) -> str:
        steps = self._mixed(strides or (1,) * len(box.sizes))
        return f"[{self._mixed(box.offsets)}] [{self._mixed(box.sizes)}] [{steps}]"

    def empty(self, shape: Shape, element: Element) -> Text:
        sizes = ", ".join([self.extent(size) for size in shape if not isinstance(size, int)])
        return Text(
            self.op(f"tensor.empty({sizes}) : {_type_text(shape, element.text)}"), shape, element
        )

    def filled(self, tensor: Text, scalar: Scalar | None) -> Text:
        if scalar is None:
            return tensor
        value, type_ = self.scalar(scalar), tensor.type
        text = f"linalg.fill ins({value.name} : {value.type}) outs({tensor.name} : {type_})"
        return tensor._replace(name=self.op(f"{text} -> {type_}"))

    def slice(
        self, source: Text, box: Box, strides: Shape | None = None, *, shared: bool = True
    ) -> Text:
        """A slice that is to be written must not be `shared` with readers."""
        result = Text("", without_units(box.sizes), source.element)
        place = self._box(box, strides)
        text = f"tensor.extract_slice {source.name}{place} : {source.type} to {result.type}"
        return result._replace(name=self._pure(text) if shared else self.op(text))

    def insert(self, piece: Text, whole: Text, box: Box) -> Text:
        place = f"{whole.name}{self._box(box, None)}"
        text = f"tensor.insert_slice {piece.name} into {place} : {piece.type} into {whole.type}"
        return whole._replace(name=self.op(text))

    def reshape(self, source: Text, shape: Shape) -> Text:
        assert source.shape is not None
        if source.shape == shape:
            return source
        merged, split = _common_groups(source.shape, shape)
        if len(merged) < len(source.shape):
            sizes = tuple(product(source.shape[axis] for axis in group) for group in merged)
            result = source._replace(shape=sizes)
            text = (
                f"tensor.collapse_shape {source.name} {merged} : {source.type} into {result.type}"
            )
            source = result._replace(name=self._pure(text))
        if len(split) < len(shape):
            result = source._replace(shape=shape)
            text = f"tensor.expand_shape {source.name} {split} output_shape [{self._mixed(shape)}]"
            source = result._replace(name=self._pure(f"{text} : {source.type} into {result.type}"))
        return source

    def _traits(self, maps: tuple[Map, ...], parallel: tuple[bool, ...]) -> str:
        if (key := (maps, parallel)) not in self.aliases:
            listed = ", ".join(map_text(map_, len(parallel)) for map_ in maps)
            kinds = ", ".join('"parallel"' if kind else '"reduction"' for kind in parallel)
            definition = f"{{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"
            self.aliases[key] = f"#t{len(self.aliases)}", definition
        return self.aliases[key][0]

    def _results(self, like: Sequence[Text]) -> list[Text]:
        return [text._replace(name=self.new_name()) for text in like]

    def generic(
        self,
        ins: list[Text],
        outs: list[Text],
        maps: tuple[Map, ...],
        parallel: tuple[bool, ...],
        body: list[str],
    ) -> list[Text]:
        """`body` calls the elements `%inN` and `%outN`, and its yield still lacks the types."""
        results, location = self._results(outs), self.location
        inputs = f"ins({_names(ins)} : {_types(ins)}) " if ins else ""
        arguments = [f"%in{n}: {text.element.text} {location}" for n, text in enumerate(ins)]
        arguments += [f"%out{n}: {text.element.text} {location}" for n, text in enumerate(outs)]
        self.lines += [
            f"{_names(results)} = linalg.generic {self._traits(maps, parallel)} "
            f"{inputs}outs({_names(outs)} : {_types(outs)}) {{",
            f"^bb0({', '.join(arguments)}):",
            *body,
            f": {', '.join([text.element.text for text in outs])} {location}",
            f"}} -> ({_types(outs)}) {location}",
        ]
        return results

    @contextmanager
    def loop(
        self, counter: Extent, pieces: Extent, starts: list[Text], carried: list[Text]
    ) -> Iterator[tuple[list[Text], list[Text]]]:
        """Gives the loop's results, and a list to be filled with what its body yields."""
        assert not isinstance(counter, int)
        results, name, location = self._results(starts), self.new_name(), self.location
        bounds = f"{self.extent(0)} to {self.extent(pieces)} step {self.extent(1)}"
        state = ", ".join(f"{c.name} = {s.name}" for c, s in zip(carried, starts, strict=True))
        self.lines.append(
            f"{_names(results)} = scf.for {name} = {bounds} "
            f"iter_args({state}) -> ({_types(starts)}) {{"
        )
        visible = len(self.known)
        self.known[counter.unknowns[0]] = name
        yields: list[Text] = []
        yield results, yields
        self.lines += [
            f"scf.yield {_names(yields)} : {_types(yields)} {location}",
            f"}} {location}",
        ]
        while len(self.known) > visible:
            self.known.popitem()
