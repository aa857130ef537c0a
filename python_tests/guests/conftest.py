import sys

import pytest
from support import ROOT

from armcuda.engines.guests import tiler
from armcuda.models.guests.ncnn_network import NcnnNetwork

sys.path += [str(ROOT / "benchmarks"), str(ROOT / "python_tests" / "importing")]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiler, "LARGEST_SIDE", 96)


@pytest.fixture
def vulkan():
    if not NcnnNetwork.gpus():
        pytest.skip("needs a Vulkan driver, such as Debian's mesa-vulkan-drivers")
    return "vulkan"
