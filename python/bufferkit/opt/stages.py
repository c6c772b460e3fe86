"""From pass names, as flags or in pipeline text, to a flat list of stages."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass

from bufferkit_passes import registry
from bufferkit_passes.bindings import PassManager, ir, new_context
from bufferkit_passes.errors import Error
from bufferkit_passes.options import format_options, nearest, parse_options
from bufferkit_passes.passes import Log, Pass
from bufferkit_passes.traversal import children
from bufferkit_passes.upstream import run_passes, verify

_ROOT = "builtin.module"
_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[(){},]|[^\s(){},"']+|\S)""")


@dataclass(frozen=True)
class Stage:
    """One pass, run on the ops that `anchors` lead to from the module."""

    name: str
    anchors: tuple[str, ...]
    ours: Pass | None = None
    text: str = ""  # the pass with all its options

    @property
    def title(self) -> str:
        """The name as upstream's dumps and timings spell it, which the bindings do not give."""
        words = self.name.split("-")
        known = {"cse": "CSE", "canonicalize": "Canonicalizer"}
        return known.get(self.name) or "".join(word.capitalize() for word in words)

    def targets(self, root: ir.Operation) -> list[ir.Operation]:
        found = [root]
        for anchor in self.anchors:
            found = [op for parent in found for op in children(parent) if _is_a(op, anchor)]
        return found

    def nested_text(self) -> str:
        return (
            "".join(f"{anchor}(" for anchor in self.anchors) + self.text + ")" * len(self.anchors)
        )

    def __call__(self, target: ir.Module | ir.Operation, log: Log | None = None) -> None:
        root, log = target.operation, log or Log()
        if self.ours is None:
            log.diagnostics += run_passes(root, self.nested_text(), verify=True)
        else:
            self.ours.run_on_each(self.targets(root), log)
            verify(root)


def _is_a(op: ir.Operation, anchor: str) -> bool:
    if anchor == "any":
        return op.name.endswith((".func", ".module"))
    return bool(op.name == anchor)


def _ours(kind: type[Pass], options: str, anchors: tuple[str, ...]) -> Stage:
    if anchors and not anchors[-1].endswith(".module") and not kind.runs_on_functions:
        raise Error(f"'{kind.name}' works on a whole module; move it out of '{anchors[-1]}(...)'")
    ours = parse_options(kind, options, f"'{kind.name}'")
    listed = format_options(dataclasses.asdict(ours))
    return Stage(kind.name, anchors, ours, f"{kind.name}{{{listed}}}" if listed else kind.name)


def stage_for(
    name: str, options: str, anchors: tuple[str, ...] | None, flags: tuple[str, ...] = ()
) -> Stage:
    """With no `anchors`, the pass is nested where it belongs. `flags` are for suggestions."""
    if kind := registry.main_pass(name):
        return _ours(kind, options, anchors or ())
    stage = Stage(name, anchors or (), text=f"{name}{{{options}}}" if options else name)
    try:
        manager = PassManager.parse(f"{_ROOT}({stage.nested_text()})", _scratch_context())
    except ValueError as error:
        message = str(error)
    else:
        if anchors is None or len(anchors) == 0:
            return dataclasses.replace(stage, text=str(manager)[len(_ROOT) + 1 : -1])
        return stage
    if restricted := re.search(r"restricted to '([^']+)'", message):
        if anchors is None:
            return stage_for(name, options, (restricted[1],))
        raise Error(f"'{name}' runs on '{restricted[1]}'; nest it as '{restricted[1]}({name})'")
    if "does not refer to a registered pass" not in message:
        raise Error(f"'{name}' does not accept the options '{options}'")
    ours = registry.all_passes()
    if name in ours:
        return _ours(ours[name], options, anchors or ())
    what = "pass" if anchors is not None else "pass or option"
    raise Error(f"unknown {what} '{name}'{nearest(name, [*ours, *flags])}")


@functools.cache
def _scratch_context() -> ir.Context:
    return new_context()


def stages_from_pipeline(text: str) -> list[Stage]:
    """Parse `builtin.module(a, func.func(b{x=1}))`."""
    tokens = list(_TOKEN.finditer(text))[::-1]
    words = [token[1] for token in tokens[-2:]]
    if words not in (["(", _ROOT], ["(", "any"]):
        raise Error(f"a pipeline is wrapped in its anchor, as in '{_ROOT}(cse)', but got '{text}'")
    stages: list[Stage] = []
    anchors: list[str] = []
    while tokens:
        word = tokens.pop()[1]
        if word == ")" and anchors:
            anchors.pop()
        elif word == "," and anchors:
            continue
        elif not re.fullmatch(r"[\w.-]+", word):
            raise Error(f"unexpected '{word}' in the pipeline '{text}'")
        elif tokens and tokens[-1][1] == "(":
            anchors.append(word)
            tokens.pop()
            continue
        else:
            options = _braced(text, tokens) if tokens and tokens[-1][1] == "{" else ""
            stages.append(stage_for(word, options, tuple(anchors[1:])))
        if tokens and (not anchors or tokens[-1][1] not in ",)"):
            raise Error(f"unexpected '{tokens[-1][1]}' in the pipeline '{text}'")
    if anchors:
        raise Error(f"'{anchors[-1]}(' is not closed in the pipeline '{text}'")
    return stages


def _braced(text: str, tokens: list[re.Match[str]]) -> str:
    start, depth = tokens[-1].end(), 0
    while tokens:
        token = tokens.pop()
        depth += {"{": 1, "}": -1}.get(token[1], 0)
        if depth == 0:
            return text[start : token.start()]
    raise Error(f"'{{' is not closed in the pipeline '{text}'")
