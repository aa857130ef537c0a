"""The benchmarks' peers must run the network that we run, or their times mean nothing."""

import pytest
from random_graphs import random_operations
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler

# Never OpenVINO itself: `peers` turns its telemetry off first.
peers = pytest.importorskip("peers", reason="needs the bench extra")
GRAPHS = [graph for graph in map(random_operations, range(24)) if graph.fold == 1]


@pytest.mark.parametrize("backbone", ["plain", "fsrcnn", "carn", "srresnet", "span", *GRAPHS[:8]])
def test_each_peer_in_fp32_gives_our_picture(backbone):
    model, pixels = random_model(backbone, widths=[8]), patchy_image(9, 11)
    expected = Upscaler(model, precision="fp32")(pixels, branch=-1)
    names = ["torch", "ONNX Runtime", "ncnn", "OpenVINO fp32"]
    for layout in peers.LAYOUTS:
        for name, run in peers.best_peers(model, pixels, expected, 1, names, [layout]).items():
            assert largest_difference(run(), expected) <= 1, name
