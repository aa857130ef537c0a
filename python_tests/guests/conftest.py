import sys

import pytest
from support import ROOT

from armcuda.engines.guests import tiler

sys.path += [str(ROOT / "benchmarks"), str(ROOT / "python_tests" / "importing")]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiler, "LARGEST_SIDE", 96)
