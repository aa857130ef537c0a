"""Files that load, but would give nonsense if they were taken at their word."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import largest_difference, shared
from test_onnx_files import export
from torch import nn
from torch_families import noise

from armcuda import Upscaler
from armcuda.models.catalogue import open_model
from armcuda.models.probe import probe_picture


def stack(gain=1.0, shift=0.0):
    """A Compact's layers, without a skip, that give `gain * nearest + shift` and a little more."""
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.PReLU(3), nn.Conv2d(3, 12, 3, padding=1))
    for parameter in body.requires_grad_(False).parameters():
        parameter.normal_(0, 0.002)
    body[0].weight[:, :, 1, 1] += torch.eye(3)
    body[2].weight[:, :, 1, 1] += gain * torch.eye(3).repeat_interleave(4, 0)
    body[2].bias += shift
    return nn.Sequential(body, nn.PixelShuffle(2))


@pytest.mark.parametrize("has_skip", [True, False])
def test_a_compact_runs_with_its_skip_or_without_as_it_was_trained(tmp_path, has_skip):
    network, image = stack(gain=not has_skip), torch.tensor(noise())
    torch.save(network[0].state_dict(prefix="body."), path := tmp_path / "model.pth")
    expected = network(image) + has_skip * F.interpolate(image, scale_factor=2)
    assert largest_difference(Upscaler(path)(image), expected.clamp(0, 1)) < 1e-5


def test_a_span_runs_without_the_normalisation_that_it_was_trained_without(tmp_path):
    path = shared("models", "team38_span_ch28_slim.pth")
    state = torch.load(path, "cpu")
    kernels, mean = state["conv_1.eval_conv.weight"], torch.tensor([0.4488, 0.4371, 0.4040])
    kernels *= 255
    state["conv_1.eval_conv.bias"] -= kernels.sum((2, 3)) @ mean
    torch.save(state, changed := tmp_path / "model.pth")
    pixels = np.pad(probe_picture(), [(24, 24), (24, 24), (0, 0)], "edge")
    first, second = (Upscaler(each, precision="fp32")(pixels) for each in (path, changed))
    assert largest_difference(first[96:-96, 96:-96], second[96:-96, 96:-96]) <= 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_file_that_holds_only_the_correction_gets_its_skip(tmp_path):
    export(network := stack(gain=0), path := tmp_path / "model.onnx")
    image = torch.tensor(noise())
    expected = network(image) + F.interpolate(image, scale_factor=2)
    assert largest_difference(Upscaler(path)(image), expected.clamp(0, 1)) < 1e-5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_ranges_are_refused_and_an_unrelated_result_is_warned_of(tmp_path):
    path = tmp_path / "model.onnx"
    for network in (stack(255), stack(2, -1)):
        export(network, path)
        with pytest.raises(ValueError, match=r"model\.onnx is refused: .* take and give 0 to 1"):
            open_model(path)
    export(stack(-1, 1), path)
    with pytest.warns(UserWarning, match=r"model\.onnx does not enlarge a test picture"):
        open_model(path)
