"""Whole programs that once tripped a deallocation or bufferization, executed under the checker.

`// expect:` is the right value of `@main`, and `// peak:` the most heap bytes that it needs.
"""

import re
from pathlib import Path

import pytest

import bufferkit as bk
from support import BUFFERIZE, after, execute

INPUTS = Path(__file__).with_name("Inputs")
REFUSED = INPUTS / "escape_into_memref.mlir"
NEEDS_NEWER = ("reinterpret_static_size",)  # LLVM 19 folds that op's extent wrongly.
CASES = pytest.mark.parametrize(
    "file",
    [
        pytest.param(
            file, id=file.stem, marks=[pytest.mark.newer_upstream] * (file.stem in NEEDS_NEWER)
        )
        for file in sorted(set(INPUTS.glob("*.mlir")) - {REFUSED})
    ],
)


def source_of(file):
    """The case, with the helper functions that it calls."""
    text = file.read_text()
    wanted = [h for h in sorted(INPUTS.glob("helpers/*")) if f"@{h.stem}(" in text]
    return text + "".join(h.read_text() for h in wanted if f"private @{h.stem}(" not in text)


def stated(key, text):
    found = re.search(rf"// {key}: (\d+)", text)
    return int(found[1]) if found else float("inf")


@CASES
@pytest.mark.parametrize("resolve", ["flag", "clone"])
def test_deallocation(file, resolve):
    text, deallocate = source_of(file), f"--buffer-deallocation=resolve={resolve}"
    module = after(text, BUFFERIZE, deallocate)
    outcome = execute(module)
    assert outcome.value == stated("expect", text)
    assert outcome.peak_bytes <= stated("peak", text)
    assert str(after(str(module), deallocate)) == str(module)
    if resolve == "flag":
        assert outcome.allocations == execute(after(text, BUFFERIZE), check=False).allocations


@CASES
def test_planned(file):
    text = source_of(file)
    outcome = execute(after(text, "--bufferkit-pipeline=poison"))
    assert outcome.value == stated("expect", text)
    assert outcome.peak_bytes <= stated("peak", text)


def test_a_list_of_buffers_is_refused():
    with pytest.raises(bk.Error, match=r":12:3: error: .* stored in another buffer"):
        after(source_of(REFUSED), "--buffer-deallocation")
