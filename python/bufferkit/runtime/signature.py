"""What a compiled function takes and returns."""

from __future__ import annotations

from bufferkit.runtime.prepare import Prepared
from bufferkit.runtime.slots import Slot
from bufferkit_passes.bindings import ir
from bufferkit_passes.locations import source_location
from bufferkit_passes.lowering.entry import slot_starts


class Signature:
    def __init__(self, prepared: Prepared) -> None:
        function, source = prepared.function, prepared.source_type
        lowered = function.attributes["function_type"].value
        self.location = source_location(function.location)
        self._text = f"@{prepared.name}{source}"
        inputs, results = list(lowered.inputs), list(lowered.results)
        *starts, self.frame_words = slot_starts(inputs + results)
        shown = [*source.inputs, *inputs[len(source.inputs) :]][: len(inputs)] + results
        labels = [f"argument {n}" for n in range(len(inputs))]
        labels += [f"result {n}" for n in range(len(results))]
        slots = [
            Slot(held, start, f"{label} of @{prepared.name}", str(as_written), self.location)
            for held, start, label, as_written in zip(
                inputs + results, starts, labels, shown, strict=True
            )
        ]
        self.inputs, self.results = slots[: len(inputs)], slots[len(inputs) :]
        # For each argument that may be written: whether the caller is to see the writes.
        self.writable = {
            n: isinstance(shown[n], ir.MemRefType)
            for n, slot in enumerate(self.inputs)
            if slot.is_buffer and not prepared.read_only[n]
        }

    def __str__(self) -> str:
        return self._text
