"""Numbers of bytes as people write them."""

from __future__ import annotations

import re
from fractions import Fraction

from bufferkit_passes.errors import Error

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def parse_bytes(text: str, what: str) -> int:
    """`2MiB` and `2M` are binary; `2MB` is decimal."""
    found = re.fullmatch(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgt])(i?b?)|b)?\s*", text.lower())
    if not found:
        raise Error(f"{what} must be a number of bytes, such as 65536 or 2MiB, not '{text}'")
    number, prefix, suffix = found.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    count = int(Fraction(number) * (1000 if suffix == "b" else 1024) ** power)
    if count > 2**56:
        raise Error(f"{what} is larger than any memory: '{text}'")
    return count


def format_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    scaled = count / 1024**power
    decimals = 0 if power == 0 or scaled >= 100 else 1 if scaled >= 10 else 2
    return f"{scaled:.{decimals}f} {_UNITS[power]}"
