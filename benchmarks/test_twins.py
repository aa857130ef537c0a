"""Each kernel beside its torch or OpenCV twin, and the whole job beside the peers.

Run with `pytest benchmarks`. The table of each group gives the ratios.
"""

from functools import cache

import cv2
import harness
import numpy as np
import pytest
import torch
from peers import best_peers

from armcuda import Upscaler
from armcuda.engines.cpu import CpuEngine
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model
from armcuda.native import default_threads
from armcuda.networks.builder import build_graph
from armcuda.networks.supernet import Supernet

FRAME = harness.frames(harness.DATA / "images/test/photos", 960, 540)[0]
PATCH = 32
# Kernel size, channels, groups and activation of eight equal layers.
STACKS = {
    "Winograd 3x3, 16 channels": (3, 16, 1, "leaky"),
    "Winograd 3x3, 64 channels": (3, 64, 1, "leaky"),
    "Winograd 3x3, 64 channels in 4 groups": (3, 64, 4, "relu"),
    "Winograd 5x5, 16 channels, tanh": (5, 16, 1, "tanh"),
    "direct 1x1, 64 channels": (1, 64, 1, "leaky"),
    "sparse 1x1, 64 channels": (1, 64, 1, "relu"),
}


@pytest.mark.benchmark(group="bicubic")
@pytest.mark.parametrize("who", ["armcuda", "OpenCV"])
def test_bicubic(benchmark, who):
    ours = harness.runner(Upscaler(), [FRAME], branch=0)
    out = np.empty_like(ours())

    def twin():
        return cv2.resize(FRAME, out.shape[1::-1], out, interpolation=cv2.INTER_CUBIC)

    assert np.abs(ours().astype(np.int16) - twin()).max() <= 1
    benchmark(ours if who == "armcuda" else twin)


@pytest.mark.benchmark(group="edge score")
@pytest.mark.parametrize("who", ["armcuda", "OpenCV"])
def test_edge_score(benchmark, who):
    engine, frame = CpuEngine(open_model()), FRAME[:512]

    def ours():
        return engine.edge_scores(Image(frame), PATCH, "laplacian")

    def twin():  # on the whole frame at once, which is faster and differs at the patches' edges
        edges = cv2.Laplacian(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.CV_16S, ksize=3)
        shrink = {"fx": 1 / PATCH, "fy": 1 / PATCH, "interpolation": cv2.INTER_AREA}
        return cv2.resize(cv2.convertScaleAbs(edges), None, **shrink)

    assert np.corrcoef(ours().ravel(), twin().ravel())[0, 1] > 0.99
    benchmark(ours if who == "armcuda" else twin)


@pytest.mark.parametrize("who", ["armcuda", "torch"])
@pytest.mark.parametrize("stack", STACKS)
def test_convolution(benchmark, stack, who):
    kernel, channels, groups, activation = STACKS[stack]

    def backbone(net, width, scale):
        x = net.conv(net.image, width, 1, activation)
        for _ in range(8):
            x = net.conv(x, width, kernel, activation, groups=groups)
        net.conv(x, 3, 1, upscale=scale)

    supernet = Supernet(build_graph(backbone, [channels], 2, "stack")).requires_grad_(False)
    upscaler = Upscaler(Model(supernet.graph, supernet.export_weights(), 16))
    image = torch.tensor(FRAME[:270, :480])[None].permute(0, 3, 1, 2) / 255
    runs = {
        "armcuda": lambda: upscaler(image, branch=1),
        "torch": lambda: supernet(image).clamp_(0, 1),
    }
    torch.testing.assert_close(runs["armcuda"](), runs["torch"](), atol=1e-3, rtol=0)
    benchmark.group = stack
    benchmark(runs[who])


@cache
def whole_job():
    model = harness.authors_model("fsrcnn", harness.DATA / "arm-net")
    ours = harness.runner(Upscaler(model), [FRAME], branch=-1)
    return {"armcuda": ours, **best_peers(model, FRAME, ours(), default_threads())}


@pytest.mark.benchmark(group="FSRCNN, 960x540 to 3840x2160")
@pytest.mark.parametrize("who", ["armcuda", "torch", "ONNX Runtime", "OpenVINO"])
def test_whole_job(benchmark, who):
    assert benchmark(whole_job()[who]).shape == (2160, 3840, 3)
