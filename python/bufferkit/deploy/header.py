"""Writes a model's C99 header."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from bufferkit.deploy.interface import Interface, Port, Status
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.lowering.abi import ALIGNMENT, Site


def _c_string(text: str) -> str:
    """Octal escapes keep quotes, trigraphs and line ends from meaning anything to C."""
    plain = (
        chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def _site_text(site: Site) -> str:
    if site.location is None:
        return site.what
    return f"{site.location._replace(file=PurePath(site.location.file).name)}: {site.what}"


def _port_lines(prefix: str, port: Port) -> list[str]:
    macro = f"#define {prefix}_{port.name.upper()}"
    extents = "".join("?x" if n == DYNAMIC else f"{n}x" for n in port.shape)
    lines = [f"/* {port.name}: {extents}{port.element} */", f"{macro}_RANK {len(port.shape)}"]
    if port.shape:
        lines.append(f"{macro}_SHAPE {{{', '.join(str(max(n, -1)) for n in port.shape)}}}")
    if port.is_static:
        lines.append(f"{macro}_ELEMENTS {port.nbytes // port.element_bytes}")
        lines.append(f"{macro}_SIZE {port.nbytes}")
    if port.place:
        lines.append(f"{macro}_OFFSET {port.place[1]} /* in {port.place[0]} */")
    return [*lines, ""]


def _pool_lines(interface: Interface, pool: Port) -> list[str]:
    macro = f"#define {interface.name.upper()}_{pool.name.upper()}"
    extents = ", ".join(f"int64_t {extent}" for extent in interface.size_parameters(pool))
    size = (
        f"{macro}_SIZE {pool.nbytes}"
        if pool.is_static
        else f"size_t {interface.name}_{pool.name}_size({extents or 'void'});"
    )
    return [
        f"/* {pool.name}: memory that the caller provides, for one call at a time. */",
        size,
        f"{macro}_ALIGNMENT {pool.alignment}",
        "",
    ]


def header_text(interface: Interface, sites: Sequence[Site]) -> str:
    name, prefix = interface.name, interface.name.upper()
    lines = [
        "/* Written by `bufferkit build`. Arrays are row-major, sizes and offsets are in bytes,",
        "   and -1 in a shape is an extent known only at run time. */",
        f"#ifndef BUFFERKIT_{prefix}_H",
        f"#define BUFFERKIT_{prefix}_H",
        "",
        *(f"#include <{each}.h>" for each in ("stdbool", "stddef", "stdint")),
        '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
    ]
    for port in interface.inputs + interface.outputs:
        lines += _port_lines(prefix, port)
    for pool in interface.pools:
        lines += _pool_lines(interface, pool)
    if interface.maps_weights:
        lines += [
            f"/* weights: the content of {name}.weights, mapped or read. It is never written. */",
            f"#define {prefix}_WEIGHTS_SIZE {interface.weights_bytes}",
            f"#define {prefix}_WEIGHTS_ALIGNMENT {ALIGNMENT}",
            "",
        ]
    lines.append(f"/* A status of {prefix}_FAILED or more is a failed assertion. */")
    lines += [f"#define {prefix}_{status.name} {status.value}" for status in Status]
    parameters = ", ".join(c_type + each for c_type, each in interface.parameters())
    lines += ["", "/* Returns a status. */", f"int {name}_run({parameters or 'void'});", ""]
    if interface.hands_over_memory:
        lines += ["/* Frees an output of dynamic shape. */", f"void {name}_free(void *output);", ""]
    texts = ["success", "a null or misaligned pointer, or a negative extent", "out of memory"]
    texts += map(_site_text, sites[1:])
    lines += [
        f"static inline const char *{name}_status_text(int status) {{",
        "  static const char *const texts[] = {",
        *(f"      {_c_string(text)}," for text in texts),
        "  };",
        f'  return status >= 0 && status < {len(texts)} ? texts[status] : "unknown status";',
        "}",
        "\n#ifdef __cplusplus\n}\n#endif\n#endif\n",
    ]
    return "\n".join(lines)
