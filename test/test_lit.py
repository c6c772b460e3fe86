"""Runs the lit suite, a folder at a time."""

from pathlib import Path

import pytest

from support import command

FOLDERS = sorted({file.parent for file in Path(__file__).parent.glob("*/*.mlir")})


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_lit(folder):
    run = command("lit", "--verbose", "--workers=1", folder)
    assert run.returncode == 0, run.stdout + run.stderr
