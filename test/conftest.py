import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from bufferkit_passes.bindings import NEWER_UPSTREAM

# The same few programs on every run. BUFFERKIT_EXAMPLES=5000 makes it a real search.
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("BUFFERKIT_EXAMPLES", "25")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("newer_upstream") and not NEWER_UPSTREAM:
        pytest.skip("needs bindings newer than LLVM 19")
