"""In IPython: modules display as highlighted IR, and `%%bufferkit` runs passes on a cell."""

from __future__ import annotations

import shlex
from typing import Any, ClassVar

from pygments import highlight, token
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import RegexLexer

from bufferkit.opt.flags import passes_from_flags
from bufferkit.source import parse
from bufferkit.weights.moving import text_without_blobs
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error

_MOST_LINES_SHOWN = 2000
_MOST_ELEMENTS_SHOWN = 16
# The highlighter's colours assume a light page, whatever the notebook's theme.
_FRAME = "max-height: 40em; overflow: auto; background: #f8f8f8; color: #000; padding: 0.5em"


class _MlirLexer(RegexLexer):
    tokens: ClassVar[Any] = {
        "root": [
            (r"//.*", token.Comment),
            (r'"(?:[^"\\]|\\.)*"', token.String),
            (r"%[\w$.#-]+", token.Name.Variable),
            (r"@[\w$.-]+", token.Name.Function),
            (r"[#^][\w$.-]+", token.Name.Label),
            (
                r"![\w.]+|(?:tensor|memref|vector|index|[su]?i\d+|b?f\d+\w*)\b(?!\.)",
                token.Keyword.Type,
            ),
            (r"[a-z_]\w*(?:\.\w+)+|(?:module|return|call)\b", token.Keyword),
            (
                r"(?:(?:\d+|\?)x)+(?![\dA-F])|0x[\dA-Fa-f]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?",
                token.Number,
            ),
            (r"\w+|\s+|.", token.Text),
        ]
    }


def module_text(module: ir.Module) -> str:
    """The IR, without blobs or long constants, and cut short if it would stall a browser."""
    lines = text_without_blobs(module, large_elements_limit=_MOST_ELEMENTS_SHOWN).splitlines()
    if (hidden := len(lines) - _MOST_LINES_SHOWN) > 0:
        lines[_MOST_LINES_SHOWN:] = [f"// ... and {hidden} more lines"]
    return "\n".join(lines)


def module_html(module: ir.Module) -> str:
    formatter = HtmlFormatter(noclasses=True, nowrap=True)
    return f'<pre style="{_FRAME}">{highlight(module_text(module), _MlirLexer(), formatter)}</pre>'


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    def bufferkit(line: str, cell: str) -> ir.Module:
        """%%bufferkit [NAME] [PASS FLAGS]

        Parse the cell as MLIR, run the passes as bufferkit-opt would, and show the module.
        NAME is a variable to keep the module in.
        """
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"cannot read the flags: {error}") from None
        name = words.pop(0) if words and words[0].isidentifier() else None
        try:
            passes = passes_from_flags(words)
            module = parse("\n" + cell, name="<cell>")  # The magic itself is line 1.
            for each in passes:
                each(module)
        except Error as error:
            raise UsageError(str(error)) from None
        if name:
            shell.user_ns[name] = module
        return module

    # IPython would otherwise expand the braces of a pass pipeline as Python.
    shell.register_magic_function(no_var_expand(bufferkit), "cell")
    formatters = shell.display_formatter.formatters
    formatters["text/html"].for_type(ir.Module, module_html)
    formatters["text/plain"].for_type(
        ir.Module, lambda module, out, _: out.text(module_text(module))
    )
