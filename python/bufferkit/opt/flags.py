"""The command line, by `mlir-opt`'s rules: one or two dashes, and any other flag is a pass."""

from __future__ import annotations

import dataclasses
import shlex
from dataclasses import dataclass
from typing import Any

from bufferkit.opt.stages import Stage, stage_for, stages_from_pipeline
from bufferkit.source import read_bytes
from bufferkit_passes import ops
from bufferkit_passes.errors import Error
from bufferkit_passes.options import dashed, parse_number, parse_options, parse_truth

SPLIT_MARKER = "// -----"


def _flag(default: Any, help: str = "", value: str = "", bare: str | None = None) -> Any:  # noqa: A002
    """`value` names what the flag takes; `bare` is what it means without. No help hides it."""
    return dataclasses.field(default=default, metadata={"help": help, "value": value, "bare": bare})


@dataclass
class Flags:
    o: str = _flag("-", "Write here; an existing file is replaced only on success", "FILE")
    pass_pipeline: str | None = _flag(
        None, "Passes, as in 'builtin.module(func.func(cse))'; also -p", "TEXT"
    )
    declare_op: tuple[str, ...] = _flag(
        (), "What an op does, as in 'my.new allocates=my.free'", "TEXT"
    )
    remarks: bool = _flag(False, "Say why each copy, clone and flag is there")
    split_input_file: str = _flag("", "Process each chunk on its own", "MARKER", SPLIT_MARKER)
    output_split_marker: str = _flag(SPLIT_MARKER, "Put this between the chunks' outputs", "TEXT")
    verify_diagnostics: str = _flag(
        "", "Match diagnostics with expected-* comments", "all|only-expected", "all"
    )
    allow_unregistered_dialect: bool = _flag(False, "Accept ops of unknown dialects")
    emit_bytecode: bool = _flag(False, "Write bytecode")
    emit_bytecode_version: int | None = _flag(None, value="N")
    mlir_print_op_generic: bool = _flag(False, "Print the generic form")
    mlir_print_local_scope: bool = _flag(False, "Print no aliases")
    mlir_print_debuginfo: bool = _flag(False, "Print locations")
    mlir_pretty_debuginfo: bool = _flag(False)
    mlir_print_skip_regions: bool = _flag(False)
    mlir_use_nameloc_as_prefix: bool = _flag(False)
    mlir_elide_elementsattrs_if_larger: int | None = _flag(
        None, "Elide constants of more elements", "N"
    )
    mlir_elide_resource_strings_if_larger: int | None = _flag(None, "Elide longer resources", "N")
    mlir_print_ir_before: tuple[str, ...] = _flag(
        (), "Dump IR before a pass; or -before-all", "PASS"
    )
    mlir_print_ir_after: tuple[str, ...] = _flag(
        (), "Dump IR after a pass; or -after-all, -after-failure", "PASS"
    )
    mlir_print_ir_before_all: bool = _flag(False)
    mlir_print_ir_after_all: bool = _flag(False)
    mlir_print_ir_after_change: bool = _flag(False)
    mlir_print_ir_after_failure: bool = _flag(False)
    mlir_print_ir_module_scope: bool = _flag(False)
    mlir_timing: bool = _flag(False, "Time each pass")
    mlir_output_format: str = _flag("text", value="text|json")
    mlir_pass_statistics: bool = _flag(False, "Print what bufferkit's passes counted")
    dump_pass_pipeline: bool = _flag(False, "Print the pipeline, then run it")
    help: bool = _flag(False, "Show this; after a pass, show its options")
    version: bool = _flag(False, "Show the versions in use")
    # Accepted so that existing command lines run; they change nothing here.
    mlir_disable_threading: bool = _flag(False)
    mlir_print_assume_verified: bool = _flag(False)
    mlir_print_op_on_diagnostic: bool = _flag(False)
    mlir_timing_display: str = _flag("tree", value="list|tree")
    mlir_pass_statistics_display: str = _flag("list", value="list|pipeline")
    verify_each: bool = _flag(True)


FIELDS = {dashed(field.name): field for field in dataclasses.fields(Flags)}
_SHORT = {"p": "pass-pipeline", "h": "help"}


@dataclass
class Command:
    flags: Flags
    source: str | None
    stages: list[Stage]


def _set(flags: Flags, name: str, value: str | None, rest: list[str]) -> None:
    field, what = FIELDS[name], f"--{name}"
    parsed: object
    if not field.metadata["value"]:
        setattr(flags, field.name, parse_truth(value or "", what))
        return
    if value is None and (value := field.metadata["bare"]) is None:
        if not rest:
            raise Error(f"{what} needs a value: {field.metadata['value']}")
        value = rest.pop()
    if "|" in field.metadata["value"] and value not in field.metadata["value"].split("|"):
        raise Error(f"{what} takes {field.metadata['value']}, not '{value}'")
    if isinstance(field.default, tuple):
        parsed = (
            *getattr(flags, field.name),
            *([value] if name == "declare-op" else value.split(",")),
        )
    else:
        parsed = parse_number(value, what) if field.metadata["value"] == "N" else value
    setattr(flags, field.name, parsed)


def _with_response_files(words: list[str]) -> list[str]:
    expanded = []
    for word in words:
        if not word.startswith("@"):
            expanded.append(word)
            continue
        try:
            expanded += shlex.split(read_bytes(word[1:]).decode("utf-8-sig"))
        except ValueError as error:
            raise Error(f"cannot read the arguments in '{word[1:]}': {error}") from None
    return expanded


def parse_command(words: list[str]) -> Command:
    command = Command(Flags(), None, [])
    rest = _with_response_files(words)[::-1]
    while rest:
        word = rest.pop()
        if word == "-" or not word.startswith("-"):
            if command.source is not None:
                raise Error(f"one input at most, but got '{command.source}' and '{word}'")
            command.source = word
            continue
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        if (name := _SHORT.get(name, name)) in FIELDS:
            _set(command.flags, name, value if equals else None, rest)
        elif name.replace("-", "").replace("_", "").isalnum():
            command.stages.append(stage_for(name, value, None, tuple(FIELDS)))
        else:
            raise Error(f"unknown pass or option '{word}'; options go as in --pass=\"a=1 b\"")
    flags = command.flags
    if flags.pass_pipeline is not None:
        if command.stages:
            raise Error("--pass-pipeline cannot be mixed with passes given as flags")
        command.stages = stages_from_pipeline(flags.pass_pipeline)
    if flags.emit_bytecode_version is not None and not flags.emit_bytecode:
        raise Error("--emit-bytecode-version needs --emit-bytecode")
    for declaration in flags.declare_op:
        name, _, options = declaration.strip().partition(" ")
        ops.declare_op(name, parse_options(ops.Behaviour, options, "--declare-op"))
    return command


def passes_from_flags(words: list[str]) -> list[Stage]:
    """The passes that `mlir-opt`-style flags name. Each is called with a module."""
    command = parse_command(words)
    if command.source is not None:
        raise Error(f"expected pass flags, such as --canonicalize, but got '{command.source}'")
    return command.stages
