"""Options in MLIR's textual form, `a=1 flag list=x,y`, to and from the fields of a dataclass."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from bufferkit_passes.errors import Error

_T = TypeVar("_T")
_OPTION = re.compile(r"""([^\s=]+)(?:=("[^"]*"|'[^']*'|\{[^}]*\}|\S*))?""")
_TRUTHS = {"true": True, "1": True, "": True, "false": False, "0": False}


def dashed(name: str) -> str:
    return name.replace("_", "-")


def nearest(word: str, known: Iterable[str]) -> str:
    """A "did you mean" to append to a message, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def parse_truth(text: str, what: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise Error(f"{what} takes true or false, not '{text}'")
    return _TRUTHS[text.lower()]


def parse_number(text: str, what: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", text, re.ASCII):
        raise Error(f"{what} takes a whole number, not '{text}'")
    return int(text)


def _parse_value(text: str, type_: Any, what: str) -> Any:
    if typing.get_origin(type_) in (types.UnionType, typing.Union):
        type_ = typing.get_args(type_)[0]
    if type_ is bool:
        return parse_truth(text, what)
    if type_ is int:
        return parse_number(text, what)
    if typing.get_origin(type_) is tuple:
        return tuple(item.strip() for item in text.split(",") if item.strip())
    return text


def check_choices(options: Any, owner: str) -> None:
    """Refuse a value of another type than its field's default, or not among its `Literal`s."""
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        kind = type(field.default)
        if kind is tuple and isinstance(value, (str, list)):
            items = _parse_value(value, tuple[str], "") if isinstance(value, str) else value
            object.__setattr__(options, field.name, tuple(items))
        elif field.default is not None and not isinstance(value, kind):
            raise Error(f"option '{field.name}' of {owner} takes a {kind.__name__}, not {value!r}")
        elif value != field.default and "Literal" in str(field.type):
            choices = choices_of(type(options), field.name)
            if value not in choices:
                listed = ", ".join(filter(None, choices))
                raise Error(
                    f"option '{dashed(field.name)}' of {owner} is one of {listed}, not '{value}'"
                )


def choices_of(kind: type, name: str) -> tuple[str, ...]:
    type_ = typing.get_type_hints(kind)[name]
    if typing.get_origin(type_) is typing.Union:
        type_ = typing.get_args(type_)[0]
    return typing.get_args(type_) if typing.get_origin(type_) is Literal else ()


def parse_options(kind: type[_T], text: str, owner: str) -> _T:
    assert dataclasses.is_dataclass(kind)
    names = {dashed(field.name): field.name for field in dataclasses.fields(kind) if field.init}
    given = {}
    hints = typing.get_type_hints(kind) if text else {}
    for name, value in _OPTION.findall(text):
        if name not in names:
            known = f"; its options are {', '.join(names)}" if names else "; it has none"
            raise Error(f"{owner} has no option '{name}'{nearest(name, names) or known}")
        bare = value[1:-1] if value[:1] in ("'", '"', "{") else value
        given[names[name]] = _parse_value(bare, hints[names[name]], f"option '{name}' of {owner}")
    return typing.cast(_T, kind(**given))


def format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_options(values: dict[str, Any]) -> str:
    given = {name: value for name, value in values.items() if value not in (None, (), "")}
    return " ".join(f"{dashed(name)}={format_value(value)}" for name, value in given.items())
