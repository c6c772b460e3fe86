"""A compiled function. It holds its machine code and its weights, but no IR and no context."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bufferkit.runtime.faults import Aftermath
from bufferkit.runtime.native import guard, stack_limit
from bufferkit.runtime.signature import Signature
from bufferkit.weights.arrays import address_of
from bufferkit.weights.dtypes import Array
from bufferkit_passes.errors import Diagnostic, Error
from bufferkit_passes.lowering.abi import GLOBAL_MARKER, WORD, Site, State


class Statistics(NamedTuple):
    """What one call took from the heap, results included."""

    allocations: int
    peak_bytes: int


@dataclass(frozen=True)
class Code:
    address: int
    sites: Sequence[Site]
    checked: bool
    has_state: bool  # whether calls share memory that they may write
    leak_hint: tuple[Diagnostic, ...]
    keep_alive: object


class Program:
    """Call it with arrays and scalars. It returns None, its result, or a tuple of its results."""

    def __init__(self, signature: Signature, code: Code, ran_pipeline: bool) -> None:
        self.signature = signature
        self.ran_pipeline = ran_pipeline
        self._code = code
        self._guard = guard(check=code.checked)
        self._new_frame = ctypes.c_char * (signature.frame_words * WORD)
        self._lock = threading.Lock() if code.has_state else None
        self._last_call: Any = None

    def __repr__(self) -> str:
        return f"<bufferkit.Program {self.signature}{', checked' * self._code.checked}>"

    @property
    def statistics(self) -> Statistics | None:
        """Of the call that ended last, or None before the first."""
        if self._last_call is None:
            return None
        state = struct.unpack_from(f"{len(State)}q", self._last_call)
        return Statistics(state[State.ALLOCATIONS], state[State.PEAK_BYTES])

    def __call__(self, *arguments: object) -> Any:
        if self._lock is None:
            return self._call(arguments)
        with self._lock:
            return self._call(arguments)

    def _call(self, arguments: Sequence[object]) -> Any:
        signature, code = self.signature, self._code
        if len(arguments) != len(signature.inputs):
            raise Error(
                f"{signature} takes {len(signature.inputs)} argument(s), "
                f"but was given {len(arguments)}",
                signature.location,
            )
        frame = self._new_frame()
        passed = [
            slot.store(frame, value)
            for slot, value in zip(signature.inputs, arguments)  # noqa: B905
        ]
        write_backs = self._protect(frame, arguments, passed) if signature.writable else ()
        if code.checked:
            struct.pack_into("q", frame, State.STACK_LIMIT * WORD, stack_limit())
        fault = self._guard(code.address, frame)
        self._last_call = frame
        results = (
            self._judged_results(frame, fault) if fault or code.checked else self._results(frame)
        )
        for original, copy in write_backs:
            original[...] = copy
        return results[0] if len(results) == 1 else tuple(results) or None

    def _protect(
        self, frame: Any, arguments: Sequence[object], passed: list[Array]
    ) -> list[tuple[Array, Array]]:
        """Copy what must not be written; list the copies whose writes the caller is to see."""
        write_backs = []
        for position, by_reference in self.signature.writable.items():
            slot, array = self.signature.inputs[position], passed[position]
            others = (other for n, other in enumerate(passed) if n != position)
            if not array.flags.writeable or (
                not by_reference and any(np.may_share_memory(array, other) for other in others)
            ):
                passed[position] = slot.store(frame, array, copy=True)
            elif by_reference and array is not arguments[position]:
                original = slot.checked(arguments[position])
                if original.flags.writeable and address_of(original) != address_of(array):
                    write_backs.append((original, array))
        return write_backs

    def _results(self, frame: Any) -> list[Any]:
        results = []
        taken = [0, GLOBAL_MARKER]  # An argument, a global or a repeated result is copied.
        for slot in self.signature.results:
            if not slot.is_buffer:
                results.append(slot.load_scalar(frame))
                continue
            block = slot.allocated(frame)
            results.append(slot.load_buffer(frame, None if block in taken else block))
            taken.append(block)
        return results

    def _judged_results(self, frame: Any, fault: int) -> list[Any]:
        signature, slots = self.signature, self.signature.results
        aftermath = Aftermath(frame, self._code.sites, signature.location)
        try:
            if fault:
                raise aftermath.failure()
            handles = {slot.label: slot.allocated(frame) for slot in slots if slot.is_buffer}
            blocks = iter(aftermath.settle(handles, self._code.leak_hint))
        finally:
            aftermath.close()
        return [
            slot.load_buffer(frame, next(blocks)) if slot.is_buffer else slot.load_scalar(frame)
            for slot in slots
        ]
