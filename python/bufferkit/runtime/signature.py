"""What a compiled function takes and returns, and which arguments the runtime supplies itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from bufferkit.runtime.prepare import Prepared
from bufferkit.runtime.slots import Slot
from bufferkit.weights.dtypes import Array
from bufferkit_passes.bindings import ir
from bufferkit_passes.locations import source_location
from bufferkit_passes.lowering.editor import symbol_name
from bufferkit_passes.lowering.entry import slot_starts


class Signature:
    def __init__(self, prepared: Prepared) -> None:
        function, source = prepared.function, prepared.source_type
        lowered = function.attributes["function_type"].value
        self.name = symbol_name(function)
        self.location = source_location(function.location)
        self._text = f"@{self.name}{source}"
        inputs, results = list(lowered.inputs), list(lowered.results)
        *starts, self.frame_words = slot_starts(inputs + results)
        shown = [*source.inputs, *inputs[len(source.inputs) :], *results]
        labels = [f"argument {n}" for n in range(len(inputs))]
        labels += [f"result {n}" for n in range(len(results))]
        slots = [
            Slot(held, start, f"{label} of @{self.name}", str(as_written), self.location)
            for held, start, label, as_written in zip(
                inputs + results, starts, labels, shown, strict=True
            )
        ]
        self.inputs, self.returned = slots[: len(inputs)], slots[len(inputs) :]
        # For each argument that may be written: whether the caller is to see the writes.
        self.writable = {
            n: isinstance(shown[n], ir.MemRefType)
            for n, slot in enumerate(self.inputs)
            if slot.is_buffer and not prepared.read_only[n]
        }
        self.provided: list[Slot] = []
        self.owns_results = True
        self.result_count = len(results)

    def __str__(self) -> str:
        return self._text

    def provide(self, frame: Any, passed: Sequence[Array]) -> list[Array]:
        return []

    def all_results(
        self, returned: list[Any], passed: Sequence[Array], provided: Sequence[Array]
    ) -> list[Any]:
        return returned
