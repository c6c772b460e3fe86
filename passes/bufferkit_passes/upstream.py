"""Runs upstream's parser, verifier and passes, turning what they report into our diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from bufferkit_passes.bindings import PassManager, ir
from bufferkit_passes.errors import Diagnostic, Error
from bufferkit_passes.locations import source_location


def _copied(diagnostic: ir.Diagnostic) -> Diagnostic:
    notes = (_copied(note) for note in diagnostic.notes)
    return Diagnostic(
        str(diagnostic.severity).rpartition(".")[2].lower(),
        diagnostic.message,
        source_location(diagnostic.location),
        tuple(note for note in notes if not note.message.startswith("see current operation")),
    )


@contextmanager
def errors_raised(context: ir.Context) -> Iterator[list[Diagnostic]]:
    """Raise `Error` if upstream emits one within the block, even from a pass that succeeds.

    Yields the list that warnings and remarks are added to.
    """
    errors: list[Diagnostic] = []
    others: list[Diagnostic] = []

    def handle(diagnostic: ir.Diagnostic) -> bool:
        copy = _copied(diagnostic)
        (errors if copy.severity == "error" else others).append(copy)
        return True

    emitted_before = getattr(context, "emit_error_diagnostics", False)  # write-only on LLVM 19
    context.emit_error_diagnostics = True
    handler = context.attach_diagnostic_handler(handle)
    try:
        yield others
    except ir.MLIRError as failure:
        errors = errors or [Diagnostic("error", str(failure))]
    finally:
        handler.detach()
        context.emit_error_diagnostics = emitted_before
    if errors:
        first, *further = errors
        raise Error(first.message, first.location, first.notes, tuple(further))


def parse_pipeline(root: ir.Operation, passes: str) -> PassManager:
    try:
        return PassManager.parse(f"{root.name}({passes})", root.context)
    except ValueError as error:
        raise Error(str(error).strip()) from None


def run_passes(root: ir.Operation, passes: str, *, verify: bool = False) -> list[Diagnostic]:
    """Run upstream's comma-separated `passes` on `root`; return their warnings and remarks."""
    manager = parse_pipeline(root, passes)
    manager.enable_verifier(verify)
    with errors_raised(root.context) as emitted:
        manager.run(root)
    return emitted


def verify(root: ir.Operation) -> None:
    with errors_raised(root.context):
        root.verify()
