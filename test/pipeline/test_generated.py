"""Random programs keep their value and a clean heap through each pass.

A buffer program's right value is what it computes with no free added. A tensor program's is what
it computes when every write goes to a copy.
"""

import re

import pytest
from hypothesis import Phase, given, settings

import bufferkit as bk
from bufferkit_passes.bufferization import one_shot
from bufferkit_passes.deallocation.holdings import Holdings
from bufferkit_passes.planning import lifetimes
from generators.buffer_programs import BufferWriter
from generators.tensor_programs import TensorWriter
from support import BUFFERIZE, after, execute

BUFFER_PROGRAMS = BufferWriter.programs()
TENSOR_PROGRAMS = TensorWriter.programs()


def check_deallocation(text):
    written = execute(bk.parse(text), check=False)
    flagged = after(text, "--buffer-deallocation")
    assert execute(flagged)[:2] == written[:2]
    assert str(after(str(flagged), "--buffer-deallocation")) == str(flagged)
    assert execute(after(text, "--buffer-deallocation=resolve=clone")).value == written.value


def check_planning(text):
    expected = execute(bk.parse(text), check=False).value
    assert execute(after(text, "--bufferkit-pipeline=poison")).value == expected


def check_bufferization(text):
    expected = execute(after(text, f"{BUFFERIZE} copy-before-write"), check=False).value
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == expected
    assert execute(after(text, "--bufferkit-pipeline=poison")).value == expected


test_deallocation = given(BUFFER_PROGRAMS)(check_deallocation)
test_planning = given(BUFFER_PROGRAMS)(check_planning)
test_bufferization = pytest.mark.newer_upstream(given(TENSOR_PROGRAMS)(check_bufferization))


@given(BufferWriter.programs(without=("parallel", "view")))
def test_flagged_frees_of_a_person_are_followed(text):
    """Our own output without its marks stands for hand-written conditional frees."""
    marks = r" \{bufferkit.freed\}| attributes \{bufferkit.deallocated\}"
    unmarked = re.sub(marks, "", str(after(text, "--buffer-deallocation")))
    expected = execute(bk.parse(text), check=False).value
    assert execute(after(unmarked, "--buffer-deallocation")).value == expected


def forget_to_free_ghosts(patch):
    patch.setattr(Holdings, "_limit_ghosts_beside", lambda self, ghost: self.owns.pop(ghost))


def free_while_borrowed(patch):
    patch.setattr(Holdings, "holders_of_all", lambda self, variables: frozenset())


def ignore_aliases_in_lifetimes(patch):
    patch.setattr(lifetimes, "_spread_back", lambda flow, reaches: None)


def drop_the_guards(patch):
    patch.setattr(one_shot, "guard", lambda *_, **__: 0)


@pytest.mark.parametrize(
    ("sabotage", "programs", "check"),
    [
        (forget_to_free_ghosts, BUFFER_PROGRAMS, check_deallocation),
        (free_while_borrowed, BUFFER_PROGRAMS, check_deallocation),
        (ignore_aliases_in_lifetimes, BUFFER_PROGRAMS, check_planning),
        pytest.param(
            drop_the_guards, TENSOR_PROGRAMS, check_bufferization, marks=pytest.mark.newer_upstream
        ),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_broken_pass_is_caught(sabotage, programs, check, monkeypatch):
    sabotage(monkeypatch)
    search = settings(max_examples=400, phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises((AssertionError, bk.Error), match=r"assert|leak|after free|read-only"):
        search(given(programs)(check))()
