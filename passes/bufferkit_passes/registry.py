"""Our passes by name. Each package is imported only when one of its passes is asked for."""

from __future__ import annotations

import importlib

from bufferkit_passes.passes import Pass

# The main passes, two of which take the place of upstream's. Each package has `PASSES`.
_MAIN = {
    "bufferkit-pipeline": "pipeline",
    "one-shot-bufferize": "bufferization",
    "buffer-deallocation": "deallocation",
    "plan-memory": "planning",
}
_OTHER_PACKAGES = ("tensor", "lowering")


def _passes_in(package: str) -> dict[str, type[Pass]]:
    module = importlib.import_module(f"bufferkit_passes.{package}")
    return {kind.name: kind for kind in getattr(module, "PASSES", ())}


def main_pass(name: str) -> type[Pass] | None:
    return _passes_in(_MAIN[name])[name] if name in _MAIN else None


def all_passes() -> dict[str, type[Pass]]:
    packages = [*_MAIN.values(), *_OTHER_PACKAGES]
    return {name: kind for package in packages for name, kind in _passes_in(package).items()}
