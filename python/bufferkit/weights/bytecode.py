"""Reads the blobs out of MLIR bytecode, since the bindings have no getter for them.

This follows the documented file format, up to version 6.
"""

from __future__ import annotations

from bufferkit_passes.errors import Error

_MAGIC = b"ML\xefR"
_NEWEST_VERSION = 6
_STRINGS, _RESOURCE_DATA, _RESOURCE_INDEX = 0, 5, 6
_BLOB = 0


class _Reader:
    def __init__(self, data: memoryview, position: int) -> None:
        self.data = data
        self.position = position

    def take(self, size: int) -> memoryview:
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self) -> int:
        """A prefix varint: the first byte's trailing zeros count the bytes that follow."""
        first = self.data[self.position]
        if first == 0:
            return int.from_bytes(self.take(9)[1:], "little")
        length = (first & -first).bit_length()
        return int.from_bytes(self.take(length), "little") >> length

    def align(self, alignment: int) -> None:
        self.position += -self.position % alignment


def _sections(data: memoryview) -> dict[int, tuple[int, int]]:
    reader = _Reader(data, len(_MAGIC))
    if (version := reader.number()) > _NEWEST_VERSION:
        raise Error(f"cannot read resources from version {version} of MLIR's bytecode")
    while reader.take(1)[0]:  # the producer's name
        pass
    sections = {}
    while reader.position < len(data):
        code, size = reader.take(1)[0], reader.number()
        if code & 0x80:
            reader.align(reader.number())
        sections[code & 0x7F] = (reader.position, reader.position + size)
        reader.position += size
    return sections


def _strings(data: memoryview, start: int, end: int) -> list[bytes]:
    reader = _Reader(data, start)
    strings = []
    for size in [reader.number() for _ in range(reader.number())]:  # last string first
        strings.append(bytes(data[end - size : end - 1]))
        end -= size
    return strings[::-1]


def read_blobs(data: memoryview) -> dict[str, memoryview]:
    """The dialect resources that have data, by name, as views of `data`."""
    sections = _sections(data)
    if _RESOURCE_INDEX not in sections:
        return {}
    strings = _strings(data, *sections[_STRINGS])
    index_start, index_end = sections[_RESOURCE_INDEX]
    index = _Reader(data, index_start)
    position = sections[_RESOURCE_DATA][0]
    external_groups = index.number()
    blobs = {}
    while index.position < index_end:
        index.number()  # the group's owner
        for _ in range(index.number()):
            name, size, kind = strings[index.number()], index.number(), index.take(1)[0]
            if size and kind == _BLOB and external_groups <= 0:
                blob = _Reader(data, position)
                alignment, length = blob.number(), blob.number()
                blob.align(alignment)
                blobs[name.decode(errors="replace")] = blob.take(length)
            position += size
        external_groups -= 1
    return blobs
