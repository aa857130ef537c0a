"""Helpers that the tests share."""

from pathlib import Path

import numpy as np
import pytest

from armcuda.models.model import Model
from armcuda.models.tables import Tables
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.costs import receptive_radius
from armcuda.networks.nodes import Add, Affine

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def shared(*parts):
    """A path in the data folder beside the checkout. Skips the test where there is none."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"needs {path}, which is not part of the repository")
    return path


def random_weights(graph, seed=0):
    """Dense, non-zero weights that keep a deep network's values near the range of pixels."""
    rng = np.random.default_rng(seed)
    weights, has_skip = {}, graph.ending[1] is not None
    for name, shape in graph.parameter_shapes().items():
        if name.endswith(".slope"):
            weights[name] = rng.uniform(-0.3, 1.3, shape).astype(np.float32)
            continue
        layer = next(layer for layer in graph.layers if name.startswith(f"{layer.name}."))
        transposed, is_last = layer.conv.transposed, layer is graph.layers[-1]
        if name.endswith(".weight"):
            fan_in = (
                shape[0] * (shape[2] / layer.upscale) ** 2 if transposed else np.prod(shape[1:])
            )
            is_added = all(
                isinstance(graph.maker(each), Add) for each in graph.readers[layer.value]
            )
            gain = 0.2 if is_last or is_added else 1.2
            # Early inputs weigh more, so that a narrow subnet's signal does not die away.
            share = 1 / np.arange(4, shape[0 if transposed else 1] + 4)
            emphasis = np.sqrt(share / share.mean()).reshape(-1, *[1] * (2 + transposed))
            values = rng.standard_normal(shape) * emphasis * gain / np.sqrt(fan_in)
        else:
            mean = graph.nodes[-1].shift[0] if isinstance(graph.nodes[-1], Affine) else 0
            centre = 0.5 - mean if is_last and not has_skip else 0
            values = centre + rng.uniform(-0.1, 0.1, shape)
        weights[name] = values.astype(np.float32)
    return weights


def staircase_tables(branches, patch=32, operator="laplacian", bins=12):
    """Tables under which a higher score wants a wider branch, and `eta=inf` uses them all."""
    wanted = np.arange(bins) * branches // bins
    quality = -np.abs(np.arange(branches)[:, None] - wanted) * np.linspace(0.5, 2, bins)
    return Tables(
        operator, patch, 0, 160, {"mse": quality, "psnr": 30 + quality / 2}, {"mse": 4, "psnr": 4}
    )


def random_model(backbone="plain", scale=4, widths=None, patch=32, operator="laplacian", seed=0):
    """`backbone` is a name or a graph."""
    graph = backbone_graph(backbone, scale, widths) if isinstance(backbone, str) else backbone
    tables = staircase_tables(graph.branches, patch, operator)
    return Model(graph, random_weights(graph, seed), min(receptive_radius(graph), 64), tables)


def patchy_image(height, width, patch=32, channels=3, seed=0):
    """Bytes whose noise has another strength in each patch, so that scores cover the bins."""
    rng = np.random.default_rng(seed)
    strength = rng.uniform(0, 7, (-(-height // patch), -(-width // patch))) ** 2
    strength = strength.repeat(patch, 0).repeat(patch, 1)[:height, :width, None]
    base = rng.uniform(90, 160, channels)
    return (
        (base + strength * rng.standard_normal((height, width, channels)))
        .clip(1, 255)
        .astype(np.uint8)
    )


def largest_difference(first, second):
    assert first.shape == second.shape
    return np.abs(np.asarray(first, np.float64) - np.asarray(second, np.float64)).max()


def psnr(first, second, peak=255):
    error = np.mean((np.asarray(first, np.float64) - np.asarray(second, np.float64)) ** 2)
    return 10 * np.log10(peak**2 / max(error, 1e-20))
