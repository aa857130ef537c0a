"""Exported branches in ONNX Runtime, against the native engine."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from random_graphs import random_operations
from support import largest_difference, random_model
from training.picture_sets import succeed

from armcuda import Upscaler
from armcuda.export import export_model
from armcuda.networks.builder import build_graph
from armcuda.networks.supernet import Supernet


def unusual(net, width, scale):
    net.padding, net.mean, net.skip = "edge", (0.4, 0.5, 0.6), "bilinear"
    x = net.conv(net.image, width, 1, "tanh", centred=True)
    x = net.conv([x, net.image], width, 5, "prelu", residual=x)
    net.conv([net.image, x], 3, 7, upscale=scale, transposed=True)


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def assert_matches_the_engine(path, upscaler, branch):
    session = session_of(path)
    for shape in ((2, 3, 13, 18), (1, 3, 1, 1), (1, 3, 21, 5)):
        image = np.random.default_rng(0).random(shape, np.float32)
        (result,) = session.run(["enlarged"], {"image": image})
        assert largest_difference(result, upscaler(torch.tensor(image), branch=branch)) < 2e-4


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("backbone", ["plain", "espcn", "fsrcnn", "carn", "srresnet", unusual])
def test_every_branch_of_every_backbone(tmp_path, backbone, scale):
    if callable(backbone):
        backbone = build_graph(backbone, (5, 7), scale, "unusual")
    model = random_model(backbone, scale, (4, 12))
    for branch in range(3):
        export_model(model, branch, tmp_path / "branch.onnx")
        assert_matches_the_engine(
            tmp_path / "branch.onnx", Upscaler(model, precision="fp32"), branch
        )


@pytest.mark.parametrize("seed", range(60))
def test_any_operations_export_as_torch_runs_them(tmp_path, seed):
    model = random_model(random_operations(seed), seed=seed)
    export_model(model, 1, tmp_path / "any.onnx")
    image = np.random.default_rng(seed).random((2, model.graph.channels, 17, 22), np.float32)
    (result,) = session_of(tmp_path / "any.onnx").run(["enlarged"], {"image": image})
    expected = Supernet(model.graph, model.weights)(torch.tensor(image), 1).detach().clamp(0, 1)
    assert largest_difference(result, expected) < 2e-4


def test_the_command_writes_a_shipped_models_branch(tmp_path, capsys):
    path = tmp_path / "new/plain.onnx"
    for options, branch in (((), -1), (("--branch", 1), 1)):
        succeed(capsys, "export", "plain", "-o", path, *options)
        assert_matches_the_engine(path, Upscaler("plain", precision="fp32"), branch)
