import json
import os
import re
import shutil
import subprocess

import pytest

import bufferkit as bk
from support import ROOT, after, command, execute

RESNET = ROOT / "examples" / "models" / "resnet18.mlir"
COPYING = """func.func @main(%v: f32, %i: index) -> f32 {
  %a = tensor.splat %v : tensor<1024xf32>
  %b = tensor.insert %v into %a[%i] : tensor<1024xf32>
  %x = tensor.extract %b[%i] : tensor<1024xf32>
  %y = tensor.extract %a[%i] : tensor<1024xf32>
  %r = arith.addf %x, %y : f32
  return %r : f32
}"""
HOSTILE = "</script><img src=x onerror=document.title=1>&\\22"
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture(scope="module")
def resnet():
    return bk.report(bk.load(RESNET))


@pytest.mark.parametrize("plan", [True, False])
def test_the_footprint_is_what_a_run_takes(plan):
    found = bk.report(bk.load(RESNET), plan=plan)
    run = command("bufferkit", "run", RESNET, "--random-data", "--stats", f"--options=plan={plan}")
    measured = int(re.search(r"([\d,]+) bytes", run.stdout + run.stderr)[1].replace(",", ""))
    assert found.footprint_bytes == pytest.approx(measured, rel=0.01)


def test_the_first_line_has_every_figure(resnet):
    assert resnet.upstream_default_bytes == pytest.approx(26.9 * 2**20, rel=0.01)
    assert resnet.lower_bound_bytes <= resnet.footprint_bytes < resnet.upstream_default_bytes / 10
    first = str(resnet).splitlines()[0]
    assert re.fullmatch(
        r"@main: footprint .* \(lower bound .*default 26.9 MiB, weights 44.6 MiB\)", first
    )


def test_every_form_uses_the_same_names(resnet):
    data, page = json.loads(resnet.to_json()), resnet.to_html()
    assert (data["version"], data["footprint_bytes"]) == (1, resnet.footprint_bytes)
    assert (
        len({buffer["name"] for buffer in data["buffers"]})
        == len(data["buffers"])
        == page.count("<rect")
    )
    assert data["at_peak"]
    for name in data["at_peak"]:
        assert f" {name} " in resnet.to_text(None)
        assert f"<td>{name}</td>" in page
    assert not re.search(r"https?:|src=", page)


def test_a_copy_is_explained_in_plain_words():
    module = bk.parse(COPYING, name="copy.mlir")
    before, [cause] = str(module), bk.report(module).causes
    assert cause.location == "copy.mlir:3:8"
    assert cause.message == "%a is copied before it is written: %a is read again at line 5"
    assert str(module) == before
    remarks = command("bufferkit-opt", "--bufferkit-pipeline", "--remarks", input=COPYING).stderr
    assert remarks.startswith(f"<stdin>:3:8: remark: {cause.message}")


def test_buffers_of_callees_and_dynamic_sizes_are_counted():
    d = "memref<?xi64>"
    text = f"""func.func private @f(%n: index) {{
      %one = arith.constant 1 : i64
      %inner = memref.alloc(%n) : {d}
      linalg.fill ins(%one : i64) outs(%inner : {d})
      return
    }}
    func.func @main(%n: index) {{
      %twice = arith.addi %n, %n : index
      call @f(%twice) : (index) -> ()
      return
    }}"""
    found = bk.report(bk.parse(text), dynamic_extent=1000)
    assert [(buffer.name, buffer.bytes) for buffer in found.buffers] == [("%inner", 16000)]
    assert found.exact
    assert found.footprint_bytes == pytest.approx(
        execute(after(text, "--bufferkit-pipeline"), 1000).peak_bytes, abs=64
    )


@pytest.mark.parametrize(("budget", "status"), [("9KiB", 0), ("8 kB", 1), ("plenty", 1)])
def test_a_budget_decides_the_exit_status(budget, status):
    run = command("bufferkit", "report", "-", "--json", "--budget", budget, input=COPYING)
    assert (run.returncode, "error:" in run.stderr) == (status, bool(status))


def test_the_picture_never_replaces_the_input(tmp_path):
    (file := tmp_path / "in.mlir").write_text(COPYING)
    assert "also the input" in command("bufferkit", "report", file, "-o", file).stderr
    assert file.read_text() == COPYING


def test_a_plan_is_drawn(tmp_path):
    (table := tmp_path / "t.csv").write_text("id,lower,upper,size\n<b>,0,2,8\nc,1,3,4\n")
    assert command("bufferkit", "plan", table, "-o", tmp_path / "t.html").returncode == 0
    page = (tmp_path / "t.html").read_text()
    assert (page.count("<rect"), "<td>&lt;b&gt;</td>" in page) == (2, True)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_hovering_in_a_browser_shows_hostile_names_as_text(tmp_path):
    text = COPYING.replace("xf32>\n", f'xf32> loc("{HOSTILE}":7:1)\n', 1)
    hover = """<script>
      const box = document.querySelector("rect");
      box.dispatchEvent(new MouseEvent("mousemove", {bubbles: true}));
      const drawn = box.getBoundingClientRect().width > 9;
      document.body.dataset.seen = [document.images.length, tip.hidden, drawn];
    </script>"""
    (page := tmp_path / "page.html").write_text(bk.report(bk.parse(text)).to_html() + hover)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [
        BROWSER,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*words, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert 'data-seen="0,false,true"' in dom
    assert re.search(r'<div id="tip"[^>]*>[^<]*1024xf32, 4.00 KiB[^<]*&lt;/script&gt;&lt;img', dom)
