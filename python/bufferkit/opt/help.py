"""`--help` and the reference page, both made from the passes' own fields."""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from bufferkit.opt.flags import FIELDS
from bufferkit_passes import registry
from bufferkit_passes.options import choices_of, dashed, format_value
from bufferkit_passes.passes import Pass


class _Option(NamedTuple):
    name: str
    default: str
    meaning: str


def _options_of(kind: type[Pass]) -> Iterator[_Option]:
    for field in dataclasses.fields(kind):
        choices = [choice for choice in choices_of(kind, field.name) if choice]
        listed = f" One of: {', '.join(choices)}." if choices else ""
        default = "" if field.default is None else format_value(field.default)
        yield _Option(dashed(field.name), default, field.metadata["help"] + listed)


def _described(kind: type[Pass]) -> str:
    return inspect.cleandoc(kind.__doc__ or "")


def _entry(term: str, meaning: str, width: int) -> str:
    indent = " " * width
    head = f"  {term}".ljust(width) if len(term) + 4 <= width else f"  {term}\n{indent}"
    return head + f"\n{indent}".join(textwrap.wrap(meaning, 100 - width))


def overview() -> str:
    lines = ["usage: bufferkit-opt [FILE] [PASSES] [OPTIONS]", ""]
    lines += ['Passes run in the order given, with options as in --pass="a=1 b".']
    lines += ["Every upstream pass is available under its own name, beside these:", ""]
    for name, kind in registry.all_passes().items():
        lines.append(_entry(f"--{name}", _described(kind).partition("\n\n")[0], 34))
    lines += ["", "Options:", ""]
    for name, field in FIELDS.items():
        if field.metadata["help"]:
            value = field.metadata["value"] and f"={field.metadata['value']}"
            value = f"[{value}]" if field.metadata["bare"] else value
            term = "-o FILE" if name == "o" else f"--{name}{value}"
            lines.append(_entry(term, field.metadata["help"], 46))
    return "\n".join(lines)


def pass_help(kind: type[Pass]) -> str:
    options = [
        _entry(f"{name}={default}" if default else name, meaning, 38)
        for name, default, meaning in _options_of(kind)
    ]
    return "\n".join([f"--{kind.name}", "", _described(kind), "", *options]).rstrip()


def reference_page() -> str:
    """docs/passes.md."""
    lines = ["# Passes", ""]
    lines += ["Each pass is a flag of `bufferkit-opt` and a class in `bufferkit.passes`."]
    lines += ["`python -m bufferkit.opt.help` writes this page from those classes."]
    for name, kind in registry.all_passes().items():
        lines += ["", f"## `--{name}`", "", _described(kind), ""]
        lines += [f"In Python: `bufferkit.passes.{kind.__name__}`."]
        if options := list(_options_of(kind)):
            lines += ["", "| Option | Default | Meaning |", "|---|---|---|"]
            for option, default, meaning in options:
                cell = meaning.replace("|", "\\|")
                lines.append(f"| `{option}` | {default and f'`{default}`'} | {cell} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
