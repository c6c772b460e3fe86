"""Compiles programs in this process, and calls them on NumPy arrays."""

from bufferkit.runtime.compiler import compile  # noqa: A004
from bufferkit.runtime.program import Program, Statistics

__all__ = ["Program", "Statistics", "compile"]
