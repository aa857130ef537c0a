"""Tiny networks that enlarge, each with one habit that our kernels lack."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from armcuda.models.catalogue import open_model


class Enlarger(nn.Module):
    """Nearest, plus a learned part. `border` leaves out all padding."""

    def __init__(self, scale=2, channels=3, border=False, pools=False, stride=1):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.first = nn.Conv2d(channels, 4, 3, padding=int(not border))
            self.last = nn.Conv2d(4, channels * scale**2, 3, padding=int(not border))
        self.scale, self.border, self.pools, self.stride = scale, border, pools, stride
        self.requires_grad_(False)

    def forward(self, image):
        x = F.gelu(self.first(4 * image - 2))
        if self.pools:
            x = x * (2 * x.mean((2, 3), keepdim=True)).sigmoid() * 2
        if self.stride > 1:
            x = x + F.interpolate(F.avg_pool2d(x, self.stride), scale_factor=self.stride)
        inner = image[:, :, 2:-2, 2:-2] if self.border else image
        learned = F.pixel_shuffle(self.last(x), self.scale)
        return F.interpolate(inner, scale_factor=self.scale) + 0.1 * learned


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, image):
        return self.function(image)


def doubled(image):
    return F.interpolate(image, scale_factor=2)


def spied(function=doubled):
    """A model, and the list to which it adds the shape of each tile after it has been probed."""
    shapes = []
    model = open_model(Function(lambda x: (shapes.append(tuple(x.shape[2:])), function(x))[1]))
    shapes.clear()
    return model, shapes


def picture(height, width, channels=3, seed=0):
    """Floats: noise on a ramp."""
    ramp = np.add.outer(np.linspace(0.2, 0.4, height), np.linspace(0, 0.2, width))[:, :, None]
    return (ramp + np.random.default_rng(seed).random((height, width, channels)) / 4).astype("f")


@torch.no_grad()
def whole(network, pixels, border=0):
    """The network's own result for an `(H, W, C)` picture of floats."""
    padded = np.pad(pixels, [(border, border)] * 2 + [(0, 0)], "reflect")
    return network(torch.tensor(padded).permute(2, 0, 1)[None])[0].permute(1, 2, 0).clamp(0, 1)


def export(network, path, example=(1, 3, 16, 24), axes=(2, 3), dtype=torch.float32):
    dynamic = {"input": {axis: f"side{axis}" for axis in axes}}
    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": ["input"], "dynamic_axes": dynamic, "opset_version": 17}
        torch.onnx.export(network, torch.zeros(example, dtype=dtype), path, dynamo=False, **options)
    return path
