"""What compiled code, its support code and the host agree on. Every field is a 64-bit word.

Each call has a `State` of its own, zeroed by the host, so calls share nothing.
"""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

from bufferkit_passes.errors import SourceLocation

WORD = 8
ALIGNMENT = 64
LOOKUP_PREFIX = "_mlir_"  # The JIT finds only symbols that begin so.
ENTRY = f"{LOOKUP_PREFIX}bufferkit_entry"
RUNTIME_PREFIX = "bufferkit_rt_"  # Functions so named take the state as their last argument.
HANDLE_BASE = 0x5A5A << 40  # Added to a record's number, so that stray words are not handles.
GLOBAL_MARKER = 0xDEADBEEF  # What upstream's lowering gives a global as its allocated pointer.


class State(IntEnum):
    FAULT = 0
    SITE = auto()
    CULPRIT = auto()  # the handle of the buffer at fault
    DETAIL_A = auto()
    DETAIL_B = auto()
    DETAIL_C = auto()
    ALLOCATIONS = auto()
    LIVE_BYTES = auto()
    PEAK_BYTES = auto()
    JUMP = auto()
    BLOCKS = auto()  # the newest live heap block
    RECORDS = auto()
    RECORD_COUNT = auto()
    RECORD_CAPACITY = auto()
    STACK_RECORDS = auto()  # the newest live record of its kind
    PLANNED_RECORDS = auto()
    STACK_LIMIT = auto()
    WEIGHTS = auto()  # where a model built ahead of time finds them


class Block(IntEnum):
    """The header just below each heap buffer."""

    RAW = -4  # what `malloc` returned
    SIZE = -3
    NEXT = -2
    BACK = -1  # the address of the word that points to this block; 0 once its call has ended


class Record(IntEnum):
    """What checked execution knows of a buffer. Its handle stands in for the allocated pointer."""

    KIND = 0
    BEGIN = auto()
    END = auto()
    BORN = auto()  # a site
    DIED = auto()  # a site, or 0 while the buffer lives
    OWNER = auto()  # a heap buffer's block, or the handle of a planned buffer's arena
    OLDER = auto()


class Kind(IntEnum):
    HEAP = 1
    STACK = auto()
    PLANNED = auto()
    GLOBAL = auto()
    ARGUMENT = auto()
    CONSTANT = auto()  # This kind and the next are read-only.
    INPUT = auto()


class Access(IntEnum):
    VIEW = 0
    READ = auto()
    WRITE = auto()


class Fault(IntEnum):
    ASSERTION = 1
    OUT_OF_MEMORY = auto()
    STACK_OVERFLOW = auto()
    NOT_A_BUFFER = auto()
    BAD_INDEX = auto()
    BAD_ADDRESS = auto()
    USE_AFTER_FREE = auto()
    READ_ONLY = auto()
    DOUBLE_FREE = auto()
    BAD_FREE = auto()


class Site(NamedTuple):
    """A place in the program that native code refers to by number."""

    what: str
    location: SourceLocation | None
