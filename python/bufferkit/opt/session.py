"""One run of `bufferkit-opt`: each chunk of the input is parsed, transformed and printed."""

from __future__ import annotations

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from bufferkit.files import replaced_on_success
from bufferkit.opt import printing
from bufferkit.opt.flags import Command
from bufferkit.opt.stages import Stage
from bufferkit.source import BYTECODE_MAGIC, parse_bytes, read_bytes
from bufferkit_passes.bindings import ir, new_context
from bufferkit_passes.errors import Diagnostic, Error
from bufferkit_passes.passes import Log


def _say(text: str) -> None:
    print(text, file=sys.stderr)


class Session:
    def __init__(self, command: Command) -> None:
        self.flags, self.stages = command.flags, command.stages
        path = command.source if command.source != "-" else None
        self.name = path or "<stdin>"
        self.data = read_bytes(path) if path else sys.stdin.buffer.read()
        self.is_file = bool(path) and Path(self.name).is_file()
        self.seconds: dict[tuple[int, str], float] = defaultdict(float)
        self.statistics: Counter[tuple[str, str]] = Counter()
        self.failed = False
        self.module: ir.Module | None = (
            None  # Kept, since the process exits faster than it is freed.
        )

    @cached_property
    def lines(self) -> list[bytes]:
        return self.data.split(b"\n")

    @contextmanager
    def timed(self, order: int, what: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[order, what] += time.perf_counter() - start

    def run(self) -> int:
        flags, start = self.flags, time.perf_counter()
        if flags.dump_pass_pipeline:
            text = ",".join(stage.nested_text() for stage in self.stages)
            _say(f"Pass Manager with {len(self.stages)} passes:\nbuiltin.module({text})")
        outputs = [self.process(chunk) for chunk in self.chunks()]
        if not self.failed or flags.o == "-":
            with replaced_on_success(flags.o) as stream:
                stream.write(f"{flags.output_split_marker}\n".encode().join(outputs))
        if flags.mlir_pass_statistics:
            _say(printing.statistics_report(self.statistics))
        if flags.mlir_timing:
            rows = [(what, spent) for (_, what), spent in sorted(self.seconds.items())]
            as_json = flags.mlir_output_format == "json"
            _say(printing.timing_report(rows, time.perf_counter() - start, as_json=as_json))
        return int(self.failed)

    def chunks(self) -> Iterator[bytes]:
        """Each is padded with newlines, so that its diagnostics have the whole file's lines."""
        marker, lines_before = self.flags.split_input_file.encode(), 0
        if not marker or self.data.startswith(BYTECODE_MAGIC):
            yield self.data
            return
        for chunk in self.data.split(marker):
            yield b"\n" * lines_before + chunk
            lines_before += chunk.count(b"\n")

    def process(self, chunk: bytes) -> bytes:
        flags, output = self.flags, b""
        expects_remarks = bool(flags.verify_diagnostics) and b"expected-remark" in chunk
        log = Log(explain=flags.remarks or expects_remarks, statistics=self.statistics)
        context = new_context()
        context.allow_unregistered_dialects = flags.allow_unregistered_dialect
        errors: tuple[Diagnostic, ...] = ()
        try:
            with self.timed(-1, "Parser"):
                is_file = self.is_file and len(chunk) == len(self.data)
                module = self.module = parse_bytes(chunk, self.name, context, is_file=is_file)
            for order, stage in enumerate(self.stages):
                self.run_stage(order, stage, module, log)
            with self.timed(len(self.stages), "Output"):
                output = printing.output_of(module, flags, self.name)
        except Error as error:
            errors = error.diagnostics
        remarks = [Diagnostic("remark", remark.message, remark.location) for remark in log.remarks]
        self.report(chunk, [*log.diagnostics, *remarks, *errors])
        return output

    def report(self, chunk: bytes, diagnostics: list[Diagnostic]) -> None:
        if self.flags.verify_diagnostics:
            from bufferkit.opt.expectations import mismatches, read_expectations

            tolerated = set() if self.flags.remarks else {"remark"}
            if self.flags.verify_diagnostics == "only-expected":
                tolerated = {"error", "warning", "note", "remark"}
            expectations = read_expectations(chunk.decode(errors="replace"), self.name)
            diagnostics = mismatches(expectations, diagnostics, tolerated=tolerated)
        for diagnostic in diagnostics:
            self.failed |= diagnostic.severity == "error"
            _say(printing.with_source(diagnostic, self.name, self.lines))

    def run_stage(self, order: int, stage: Stage, module: ir.Module, log: Log) -> None:
        flags = self.flags
        if flags.mlir_print_ir_before_all or stage.name in flags.mlir_print_ir_before:
            self.dump(f"Before {stage.title} ({stage.name})", self.texts(stage, module))
        dumps_after = flags.mlir_print_ir_after_all or stage.name in flags.mlir_print_ir_after
        unchanged = (
            self.texts(stage, module) if dumps_after and flags.mlir_print_ir_after_change else []
        )
        try:
            with self.timed(order, f"{stage.title} ({stage.name})"):
                stage(module, log)
        except Error:
            if dumps_after or flags.mlir_print_ir_after_failure:
                self.dump(f"After {stage.title} Failed ({stage.name})", self.texts(stage, module))
            raise
        if dumps_after:
            changed = [text for text in self.texts(stage, module) if text not in unchanged]
            self.dump(f"After {stage.title} ({stage.name})", changed)

    def texts(self, stage: Stage, module: ir.Module) -> list[bytes]:
        root = module.operation
        targets = [root] if self.flags.mlir_print_ir_module_scope else stage.targets(root)
        return [printing.ir_text(target, self.flags, verified=False) for target in targets]

    def dump(self, heading: str, texts: list[bytes]) -> None:
        for text in texts:
            body = text.decode(errors="replace").rstrip()
            _say(f"// -----// IR Dump {heading} //----- //\n{body}\n")
