"""Runs the examples of the manual, each page in a folder of its own.

`python` and `sh` blocks are run. An `mlir` block that starts with `// NAME.mlir` is saved under
that name first. One that starts with `// output` must be part of what the last `sh` block printed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            run = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", code], capture_output=True, text=True
            )
            assert run.returncode == 0, code + run.stderr
            printed = run.stdout + run.stderr
        elif named := re.match(r"// (\S+\.mlir)\n", code):
            Path(named[1]).write_text(code)
        elif code.startswith("// output\n"):
            assert squeezed(code.partition("\n")[2]) in squeezed(printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
