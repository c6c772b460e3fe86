"""Reads a linalg op, named or generic, into a `Compute`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder, attributes_of
from bufferkit_passes.tensor import bodies
from bufferkit_passes.tensor.bodies import Body, Operator, Step
from bufferkit_passes.tensor.extents import Extent, Shape
from bufferkit_passes.tensor.graph import Compute, Read, Write, compute, folded_read
from bufferkit_passes.tensor.maps import ZERO, Map, is_plain, parse_map
from bufferkit_passes.tensor.scalars import EQUAL, Facts, NotUnderstood
from bufferkit_passes.tensor.values import INDEX, Iota, Scalar, Splat, Value
from bufferkit_passes.upstream import run_passes

# Any other attribute is the user's own, and the op is left alone so that it keeps it.
_KNOWN_ATTRIBUTES = {
    *("operandSegmentSizes", "indexing_maps", "iterator_types", "linalg.memoized_indexing_maps"),
    *("strides", "dilations", "cast", "permutation", "dimensions", "fun", "kind"),
}
_PURE = ("arith.", "math.", "index.", "complex.", "affine.apply", "affine.min", "affine.max")
_BY_AXES = ("linalg.map", "linalg.reduce", "linalg.broadcast", "linalg.transpose")
_IOTA = Iota()


class _Form(NamedTuple):
    """An op's maps and body. The body reads the op's operands in order, and then `extras`."""

    loops: int
    maps: tuple[Map, ...]
    body: Body
    extras: list[Any]  # a loop for linalg.index, an IR value that it captures, or a `Scalar`


class StructuredReader:
    def __init__(self, facts: Facts, value_of: Callable[[ir.Value], Value]) -> None:
        self.facts, self.value_of = facts, value_of
        self.maps: dict[ir.Attribute, tuple[int, tuple[Map, ...]] | None] = {}
        self.named: dict[tuple[Any, ...], _Form | None] = {}
        self.operators: dict[tuple[Any, ...], Operator] = {}

    def read(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Compute, list[Shape]]:
        """The node, and its results' shapes with their unit axes."""
        facts, results = self.facts, len(op.results)
        if not results:
            raise NotUnderstood
        form = self._form(op, operands, results)
        inputs = len(operands) - results
        values = [self.value_of(operand) for operand in operands]
        shapes = [
            () if isinstance(value, Scalar) else facts.shape_of(operand)
            for operand, value in zip(operands, values, strict=True)
        ]
        extents = _loop_extents(form, shapes)
        reads = [
            Read(value, None) if isinstance(value, Scalar) else _squeezed_read(value, shape, map_)
            for value, shape, map_ in zip(values, shapes, form.maps, strict=True)
        ]
        reads += [self._extra_read(extra) for extra in form.extras]
        body, writes, result_shapes = form.body, [], []
        for number, map_ in enumerate(form.maps[inputs:]):
            loops = tuple([loop for loop in map_ if isinstance(loop, int)])
            axes = zip(map_, shapes[inputs + number], strict=True)
            if not is_plain(loops) or any(n != 1 for i, n in axes if not isinstance(i, int)):
                raise NotUnderstood
            result_shapes.append(tuple([extents[i] if isinstance(i, int) else 1 for i in map_]))
            initial = None
            if any(extent != 1 and loop not in loops for loop, extent in enumerate(extents)):
                initial = values[inputs + number]
                if initial.shape != tuple([n for n in result_shapes[-1] if n != 1]):
                    initial = _conformed(initial, result_shapes[-1])
                body = _accumulating(body, inputs + number, number, initial.element.text)
            writes.append(Write(loops, initial))
        if any(extra.map is None and extra.value.shape for extra in reads[len(operands) :]):
            body = self._without_plain_gathers(body, reads, extents)
        body, kept = bodies.pruned(body, len(reads))
        elements = [value.element for value in values[inputs:]]
        return compute(op, extents, [reads[n] for n in kept], body, writes, elements), result_shapes

    def _extra_read(self, extra: Any) -> Read:
        if isinstance(extra, int):
            return Read(_IOTA, (extra,))
        return Read(extra if isinstance(extra, Scalar) else self.value_of(extra), None)

    def _form(self, op: ir.Operation, operands: list[ir.Value], results: int) -> _Form:
        name, attributes = op.name, op.attributes
        if name == "linalg.generic":
            if len(attributes) > 3 and not _KNOWN_ATTRIBUTES.issuperset(attributes_of(op)):
                raise NotUnderstood
            return _Form(*self._maps_of(attributes["indexing_maps"]), *self._body(op, operands))
        named = attributes_of(op)
        if not _KNOWN_ATTRIBUTES.issuperset(named) or not len(op.regions):
            raise NotUnderstood
        if name in _BY_AXES:
            return self._form_by_axes(op, named, operands, results)
        types = [self.facts.type_of(operand) for operand in operands]
        if not all(facts.element for facts in types):
            raise NotUnderstood
        ranks = [(facts.element, facts.shape and len(facts.shape)) for facts in types]
        if (key := (name, *named.items(), *ranks)) not in self.named:
            self.named[key] = self._generalized(op, operands)
        if (form := self.named[key]) is None:
            raise NotUnderstood
        return form

    def _form_by_axes(
        self,
        op: ir.Operation,
        attributes: dict[str, ir.Attribute],
        operands: list[ir.Value],
        results: int,
    ) -> _Form:
        rank = max(len(self.facts.tensor_type(operand)[0]) for operand in operands)
        axes = attributes.get("dimensions", attributes.get("permutation"))
        listed = [] if axes is None else list(ir.DenseI64ArrayAttr(axes))
        every = tuple(range(rank))
        if op.name == "linalg.transpose":
            return _Form(rank, (tuple(map(listed.index, every)), every), bodies.COPY, [])
        others = tuple(loop for loop in every if loop not in listed)
        if op.name == "linalg.broadcast":
            return _Form(rank, (others, every), bodies.COPY, [])
        maps = (every,) * (len(operands) - results) + (others,) * results
        return _Form(rank, maps, *self._body(op, operands))

    def _generalized(self, op: ir.Operation, operands: list[ir.Value]) -> _Form | None:
        """The bindings do not tell a named op's maps, so ask upstream about a copy."""
        scratch = ir.Module.create()
        types = [operand.type for operand in operands]
        signature = ir.FunctionType.get(types, [result.type for result in op.results])
        attributes = {
            "sym_name": ir.StringAttr.get("f"),
            "function_type": ir.TypeAttr.get(signature),
        }
        function = Builder(scratch.body, op.location).op("func.func", [], [], attributes, 1)
        block = function.regions[0].blocks.append(*types)
        builder = Builder(block, op.location)
        copy = op.clone(builder.point).operation
        for number, argument in enumerate(block.arguments):
            copy.operands[number] = argument
        builder.op("func.return", list(copy.results))
        del copy, builder, block, function  # The pass is about to make these handles stale.
        run_passes(scratch.operation, "func.func(linalg-generalize-named-ops)")
        first, *_ = scratch.body.operations[0].regions[0].blocks[0].operations
        if first.operation.name != "linalg.generic" or len(first.operands) != len(operands):
            return None
        try:
            maps = self._maps_of(first.attributes["indexing_maps"])
            form = _Form(*maps, *self._body(first.operation, operands))
        except NotUnderstood:
            return None
        return form if all(isinstance(extra, int) for extra in form.extras) else None

    def _maps_of(self, attribute: ir.Attribute) -> tuple[int, tuple[Map, ...]]:
        if attribute not in self.maps:
            parsed = [parse_map(str(entry)) for entry in attribute]
            maps = tuple(entry[1] for entry in parsed if entry)
            is_linear = parsed[0] and len(maps) == len(parsed)
            self.maps[attribute] = (parsed[0][0], maps) if parsed[0] and is_linear else None
        if (found := self.maps[attribute]) is None:
            raise NotUnderstood
        return found

    def _body(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Body, list[Any]]:
        block = op.regions[0].blocks[0]
        numbers = {argument: ~n for n, argument in enumerate(block.arguments)}
        steps: list[Step] = []
        extras: list[Any] = []

        def extra(entry: Any) -> int:
            extras.append(entry)
            return ~(len(operands) + len(extras) - 1)

        def number_of(value: ir.Value) -> int:
            if (number := numbers.get(value)) is None:
                number = numbers[value] = extra(value)
            return number

        for view in block.operations:
            inner = view.operation
            name, used = inner.name, list(inner.operands)
            if name == "linalg.yield":
                break
            if name == "linalg.index":
                numbers[inner.result] = extra(inner.attributes["dim"].value)
                continue
            if name == "tensor.dim" and numbers.keys().isdisjoint(used[1:]):
                if not isinstance(self.facts.extent(used[1]), int):
                    raise NotUnderstood
                numbers[inner.result] = extra(Scalar(self.facts.extent(inner.result), INDEX))
                continue
            if name == bodies.GATHER:
                self.value_of(used[0])  # This settles its shape.
                axes = zip(used[1:], self.facts.shape_of(used[0]), strict=True)
                used = [used[0], *(index for index, size in axes if size != 1)]
                operator = Operator(name, "", self.facts.tensor_type(used[0])[1].text)
            else:
                operator = self._operator(inner, name, used)
            steps.append((operator, tuple([number_of(value) for value in used])))
            if operator.type:
                numbers[inner.result] = len(steps) - 1
        yields = tuple([number_of(value) for value in used])
        return Body(tuple(steps), yields), extras

    def _operator(self, op: ir.Operation, name: str, operands: list[ir.Value]) -> Operator:
        attributes, results = op.attributes, op.results
        if len(results) != (name != bodies.ASSERT):
            raise NotUnderstood
        type_ = results[0].type if len(results) else None
        listed = [attributes[number] for number in range(len(attributes))]
        key = (name, type_, *[value.type for value in operands], *[entry.attr for entry in listed])
        if (operator := self.operators.get(key)) is None:
            types = [self.facts.type_of(value) for value in (*operands, *results)]
            is_scalar = all(facts.element and facts.shape is None for facts in types)
            if not is_scalar or not name.startswith((*_PURE, bodies.ASSERT)):
                raise NotUnderstood
            texts = [f'"{entry.name}" = {entry.attr}' for entry in listed]
            shown = ", ".join(text for text in texts if not text.endswith("<none>"))
            signature = ", ".join(facts.text for facts in types[: len(operands)])
            result = types[-1].text if type_ else ""
            suffix = f"{f' {{{shown}}}' if shown else ''} : ({signature}) -> ({result})"
            operator = self.operators[key] = Operator(name, suffix, result)
        return operator if type_ else operator._replace(location=str(op.location))

    def _without_plain_gathers(self, body: Body, reads: list[Read], extents: Shape) -> Body:
        """Turn each `tensor.extract` whose indices are just loops into a read, added to `reads`."""
        steps = dict(enumerate(body.steps))
        replaced = {~n: ~n for n in range(len(reads))}
        for number, (operator, used) in enumerate(body.steps):
            if operator.name == bodies.GATHER:
                tensor = reads[~used[0]].value
                axes = zip(used[1:], tensor.shape, strict=True)
                loops = [self._loop_of(index, size, body, reads, extents) for index, size in axes]
                if is_plain(map_ := tuple(ZERO if loop is None else loop for loop in loops)):
                    reads.append(folded_read(tensor, map_))
                    replaced[number] = ~(len(reads) - 1)
                    del steps[number]
        return bodies.renumbered(body, steps, replaced)

    def _loop_of(
        self, index: int, size: Extent, body: Body, reads: list[Read], extents: Shape
    ) -> int | None:
        """The loop that `index` always equals, if that runs over exactly `size` points."""

        def known(number: int) -> Extent | None:
            value = reads[~number].value if number < 0 else None
            if not isinstance(value, Scalar) or isinstance(value.source, str):
                return None
            source = value.source
            return self.facts.extent(source) if isinstance(source, ir.Value) else source

        # A dynamic broadcast is written `size == 1 ? 0 : i`, which is `i` when the sizes agree.
        if index >= 0 and body.steps[index][0].name == "arith.select":
            condition, if_one, index = body.steps[index][1]
            test, compared = body.steps[condition] if condition >= 0 else (Operator(""), ())
            is_equality = test.name == "arith.cmpi" and f'"predicate" = {EQUAL} ' in test.suffix
            if not is_equality or [*map(known, (*compared, if_one))] != [size, 1, 0]:
                return None
        value, map_ = reads[~index] if index < 0 else (None, None)
        loop = map_[0] if isinstance(value, Iota) and map_ else None
        return loop if isinstance(loop, int) and extents[loop] == size else None


def _loop_extents(form: _Form, shapes: list[Shape]) -> Shape:
    """Linalg requires all that a loop indexes to be equally long. Prefer numbers, then results."""
    extents: list[Extent] = [0] * form.loops
    for map_, shape in zip(form.maps, shapes, strict=True):
        for index, size in zip(map_, shape, strict=True):
            if isinstance(index, int):
                if not (extents[index] and isinstance(extents[index], int)):
                    extents[index] = size
                elif isinstance(size, int) and size != extents[index]:
                    raise NotUnderstood
    if 0 in extents:
        raise NotUnderstood
    return tuple(extents)


def _squeezed_read(value: Value, shape: Shape, map_: Map) -> Read:
    if 1 in shape:
        map_ = tuple([index for index, size in zip(map_, shape, strict=True) if size != 1])
    if len(map_) != len(value.shape):
        raise NotUnderstood
    return folded_read(value, map_)


def _conformed(initial: Value, shape: Shape) -> Value:
    """An initial value under another name for its dynamic extents."""
    if not isinstance(initial, Splat):
        raise NotUnderstood
    return Splat(tuple(size for size in shape if size != 1), initial.element, initial.scalar)


def _accumulating(body: Body, read: int, result: int, type_: str) -> Body:
    """`body` with a first step that stands for the running value, in place of `read`."""

    def shifted(used: tuple[int, ...]) -> tuple[int, ...]:
        return tuple([0 if n == ~read else n + 1 if n >= 0 else n for n in used])

    steps = [(operator, shifted(used)) for operator, used in body.steps]
    return Body((bodies.accumulator(result, type_), *steps), shifted(body.yields))
