"""The functions through which a checked program hands its buffers to the support code.

They work on lowered descriptors, so that one function serves every buffer of a rank.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.abi import Access, Kind
from bufferkit_passes.lowering.editor import Editor, call, cast, create
from bufferkit_passes.lowering.layouts import descriptor_type, element_bytes, pointer_type


class _Text:
    """The body of a helper whose parameters begin with a descriptor and an element size."""

    def __init__(self, buffer: ir.MemRefType) -> None:
        self.axes = range(buffer.rank)
        self.pointer = pointer_type(buffer)
        self.descriptor = descriptor_type(buffer.rank, self.pointer)
        self.lines = ["%zero = arith.constant 0 : index", "%one = arith.constant 1 : index"]
        for name, position in (("handle", "0"), ("data", "1")):
            self.lines += [
                f"%{name}_pointer = llvm.extractvalue %buffer[{position}] : {self.descriptor}",
                f"%{name}_word = llvm.ptrtoint %{name}_pointer : {self.pointer} to i64",
                f"%{name} = arith.index_cast %{name}_word : i64 to index",
            ]
        fields = {"offset": "2"}
        for axis in self.axes:
            fields |= {f"size{axis}": f"3, {axis}", f"stride{axis}": f"4, {axis}"}
        for name, position in fields.items():
            self.lines += [
                f"%{name}_word = llvm.extractvalue %buffer[{position}] : {self.descriptor}",
                f"%{name} = arith.index_cast %{name}_word : i64 to index",
            ]

    def let(self, expression: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def arith(self, op: str, left: str, right: str) -> str:
        return self.let(f"arith.{op} {left}, {right} : index")

    def whole(self) -> tuple[list[str], list[str]]:
        last = [self.arith("subi", f"%size{axis}", "%one") for axis in self.axes]
        return ["%zero"] * len(last), last

    def occupied(self, first: list[str], last: list[str]) -> str:
        """Whether the box from `first` to `last`, inclusive, holds any element."""
        result = self.let("arith.constant true")
        for low, high in zip(first, last, strict=True):
            result = self.let(f"arith.andi {result}, {self.arith('cmpi sle,', low, high)} : i1")
        return result

    def address(self, element: str) -> str:
        return self.arith("addi", "%data", self.arith("muli", element, "%element"))

    def span(self, first: list[str], last: list[str]) -> tuple[str, str]:
        """The addresses of the box's lowest byte and of the byte after its highest."""
        low = high = "%offset"
        for axis in self.axes:
            ends = [self.arith("muli", end[axis], f"%stride{axis}") for end in (first, last)]
            low = self.arith("addi", low, self.arith("minsi", *ends))
            high = self.arith("addi", high, self.arith("maxsi", *ends))
        return self.address(low), self.address(self.arith("addi", high, "%one"))

    def whole_span(self) -> tuple[str, str]:
        box = self.whole()
        low, high = self.span(*box)
        occupied = self.occupied(*box)
        low = self.let(f"arith.select {occupied}, {low}, %data : index")
        return low, self.let(f"arith.select {occupied}, {high}, %data : index")

    def function(self, parameters: Sequence[str], result: str = "") -> str:
        typed = "".join(f", {name}" + ": index" * (":" not in name) for name in parameters)
        returns = f" -> {self.descriptor}" if result else ""
        end = f"return {result} : {self.descriptor}" if result else "return"
        head = f"(%buffer: {self.descriptor}, %element: index{typed}){returns} {{"
        return "\n".join([head, *self.lines, end, "}"])


class CheckHelpers:
    """Each public method adds a call at the current insertion point."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor

    def _call(
        self,
        purpose: object,
        define: Callable[[_Text], str],
        buffer: ir.Value,
        *operands: ir.Value | int,
        returns: bool = False,
    ) -> ir.Value:
        memref = buffer.type
        descriptor = descriptor_type(memref.rank, pointer_type(memref))
        name = self._editor.helper((purpose, descriptor), lambda: define(_Text(memref)))
        lowered = cast(buffer, ir.Type.parse(descriptor))
        size = element_bytes(memref.element_type)
        result = call(name, [lowered, size, *operands], lowered.type if returns else None)
        return cast(result, memref) if returns else None

    def track(self, buffer: ir.Value, kind: Kind, site: int, reserved: int) -> ir.Value:
        """`buffer`, with the handle of a new record as its allocated pointer."""

        def define(text: _Text) -> str:
            operands = ("%reserved", "%kind", "%handle", *text.whole_span(), "%site")
            text.lines += [
                self._editor.runtime_call("track", *operands, result="%new"),
                "%new_word = arith.index_cast %new : index to i64",
                f"%new_pointer = llvm.inttoptr %new_word : i64 to {text.pointer}",
                f"%tracked = llvm.insertvalue %new_pointer, %buffer[0] : {text.descriptor}",
            ]
            return text.function(["%reserved", "%kind", "%site"], "%tracked")

        return self._call("track", define, buffer, reserved, kind, site, returns=True)

    def _check_bytes(self, low: str, high: str) -> str:
        return self._editor.runtime_call("check_bytes", "%handle", low, high, "%access", "%site")

    def check_whole(self, buffer: ir.Value, access: Access, site: int) -> None:
        def define(text: _Text) -> str:
            box = text.whole()
            text.lines.append(f"scf.if {text.occupied(*box)} {{")
            text.lines += [self._check_bytes(*text.span(*box)), "}"]
            return text.function(["%access", "%site"])

        self._call("whole", define, buffer, access, site)

    def check_box(
        self,
        buffer: ir.Value,
        first: Sequence[ir.Value],
        last: Sequence[ir.Value],
        access: Access,
        site: int,
    ) -> None:
        def define(text: _Text) -> str:
            lows, highs = ([f"%{end}{axis}" for axis in text.axes] for end in ("first", "last"))
            text.lines.append(f"scf.if {text.occupied(lows, highs)} {{")
            for axis in text.axes:
                number = text.let(f"arith.constant {axis} : index")
                bounds = (lows[axis], highs[axis], f"%size{axis}")
                text.lines.append(
                    self._editor.runtime_call("check_indices", "%handle", number, *bounds, "%site")
                )
            text.lines += [self._check_bytes(*text.span(lows, highs)), "}"]
            return text.function([*lows, *highs, "%access", "%site"])

        self._call("box", define, buffer, *first, *last, access, site)

    def check_lanes(
        self,
        op_name: str,
        buffer: ir.Value,
        indices: Sequence[ir.Value],
        vectors: Sequence[ir.Value],
        access: Access,
        site: int,
    ) -> None:
        """Check each enabled lane of a masked access. `vectors` are the op's last operands."""
        *offsets, mask = vectors[:-1]
        if mask.type.rank != 1:
            self.check_alive(buffer, access, site)
            return
        compressed = op_name in ("vector.expandload", "vector.compressstore")

        def define(text: _Text) -> str:
            names = [f"%index{axis}" for axis in text.axes]
            start = "%offset"
            for axis in text.axes:
                start = text.arith("addi", start, text.arith("muli", names[axis], f"%stride{axis}"))
            count = text.let(f"arith.constant {mask.type.shape[0]} : index")
            text.lines.append(
                f"scf.for %lane = %zero to {count} step %one iter_args(%taken = %zero) -> index {{"
            )
            enabled = text.let(f"vector.extract %mask[%lane] : i1 from {mask.type}")
            distance = "%taken" if compressed else "%lane"
            for offset in offsets:
                scalar = offset.type.element_type
                distance = text.let(f"vector.extract %offsets[%lane] : {scalar} from {offset.type}")
                if not isinstance(scalar, ir.IndexType):
                    distance = text.let(f"arith.index_cast {distance} : {scalar} to index")
            low = text.address(text.arith("addi", start, distance))
            check = self._check_bytes(low, text.arith("addi", low, "%element"))
            text.lines.append(f"scf.if {enabled} {{ {check} }}")
            step = text.let(f"arith.index_castui {enabled} : i1 to index")
            text.lines.append(f"scf.yield {text.arith('addi', '%taken', step)} : index }}")
            typed = [*(f"%offsets: {offset.type}" for offset in offsets), f"%mask: {mask.type}"]
            return text.function([*names, *typed, "%access", "%site"])

        purpose = (compressed, *(vector.type for vector in vectors[:-1]))
        self._call(purpose, define, buffer, *indices, *offsets, mask, access, site)

    def check_alive(self, buffer: ir.Value, access: Access, site: int) -> None:
        def define(text: _Text) -> str:
            text.lines.append(self._check_bytes("%data", "%data"))
            return text.function(["%access", "%site"])

        self._call("alive", define, _ranked(buffer), access, site)

    def free(self, buffer: ir.Value, site: int) -> None:
        def define(text: _Text) -> str:
            text.lines.append(self._editor.runtime_call("check_free", "%handle", "%site"))
            return text.function(["%site"])

        self._call("free", define, _ranked(buffer), site)

    def retire(self, buffer: ir.Value, site: int) -> None:
        def define(text: _Text) -> str:
            operands = ("%handle", *text.whole_span(), "%site")
            text.lines.append(self._editor.runtime_call("retire", *operands))
            return text.function(["%site"])

        self._call("retire", define, buffer, site)


def _ranked(buffer: ir.Value) -> ir.Value:
    """`buffer`, or if it is unranked a buffer of rank 0 with the same pointers."""
    memref = buffer.type
    if isinstance(memref, ir.MemRefType):
        return buffer
    return create(
        "memref.reinterpret_cast",
        [buffer],
        ir.MemRefType.get([], memref.element_type, memory_space=memref.memory_space),
        static_offsets=ir.DenseI64ArrayAttr.get([0]),
        static_sizes=ir.DenseI64ArrayAttr.get([]),
        static_strides=ir.DenseI64ArrayAttr.get([]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 0, 0]),
    )
