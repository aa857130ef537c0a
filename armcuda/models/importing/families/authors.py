"""The ARM authors' supernets: a `.pth` state dict, and the tables in its `.state`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from armcuda.models.any_model import UNCALIBRATED_PATCH
from armcuda.models.importing.builder import Array, Imported
from armcuda.models.importing.errors import UnsupportedError, blaming, intact
from armcuda.models.importing.pickles import Call
from armcuda.models.importing.state_dict import StateDict
from armcuda.models.importing.torch_file import TorchFile, opened_torch_file
from armcuda.models.tables import MAX_BINS, Tables
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.costs import receptive_radius
from armcuda.networks.graph import Graph
from armcuda.networks.node_checks import MAX_WIDTHS

# CARN's layers see 21 pixels, but 8 keep a region within 60 dB of the whole image.
CARN_CONTEXT = 8

_FSRCNN = {
    "first": "head_conv.0",
    "first.slope": "head_conv.1.weight",
    "shrink": "body_conv.0.0",
    "shrink.slope": "body_conv.0.1.weight",
    **{f"map{index}": f"body_conv.{index + 1}" for index in range(4)},
    "map3.slope": "body_conv.5.weight",
    "expand": "body_conv.6.0",
    "expand.slope": "body_conv.6.1.weight",
    "last": "tail_conv",
}
_CARN = {
    "first": "entry",
    **{
        f"block{block}_{part}": f"b{block + 1}.b1.body.{position}"
        for block in range(3)
        for part, position in (("a", 0), ("b", 2), ("mix", 4))
    },
    **{f"block{b}_join{j}": f"b{b + 1}.c{j + 1}.0" for b in range(3) for j in range(3)},
    **{f"trunk_join{join}": f"c{join + 1}.0" for join in range(3)},
    "up0": "upsample.up.body.0",
    "up1": "upsample.up.body.3",
    "last": "exit",
}
_SRRESNET = {
    "first": "conv_first",
    **{f"unit{unit}_a": f"recon_trunk.{unit}.conv1" for unit in range(16)},
    **{f"unit{unit}_b": f"recon_trunk.{unit}.conv2" for unit in range(16)},
    "up0": "upconv1",
    "up1": "upconv2",
    "refine": "HRconv",
    "last": "conv_last",
}
_KEYS = {"fsrcnn": _FSRCNN, "carn": _CARN, "srresnet": _SRRESNET}
_IDENTIFYING_LAYERS = {
    "fsrcnn": "head_conv.0",
    "carn": "b1.b1.body.0",
    "srresnet": "recon_trunk.0.conv1",
}


def authors_key(backbone: str, parameter: str) -> str:
    """The name that the authors give to one of our parameters."""
    layer, _, kind = parameter.partition(".")
    return _KEYS[backbone].get(parameter) or f"{_KEYS[backbone][layer]}.{kind}"


def recognises(state: StateDict) -> bool:
    return _backbone(state) is not None


def build(state: StateDict) -> Imported:
    backbone = _backbone(state)
    assert backbone is not None
    # Largest scale first: FSRCNN's shapes are the same at all, and the authors' is x4.
    for scale in (4, 3, 2):
        graph = backbone_graph(backbone, scale)
        shapes = graph.parameter_shapes()
        keys = {name: authors_key(backbone, name) for name in shapes}
        weights = {name: state[key] for name, key in keys.items() if key in state}
        if {name: weight.shape for name, weight in weights.items()} == shapes:
            return graph, weights
    raise UnsupportedError(f"a {backbone} whose layers are not those of the ARM authors")


def authors_context(graph: Graph) -> int:
    exact = min(receptive_radius(graph), UNCALIBRATED_PATCH)
    return CARN_CONTEXT if graph.backbone == "carn" else exact


def authors_tables(path: Path) -> Tables:
    """From a `.state`."""
    with blaming(path), opened_torch_file(path) as file:
        try:
            centres = _table(file, file.content["hmap"]["hmap_x_list"])[0]
            quality = _table(file, file.content["hmap"]["hmap_y_mean_list"])
            half_bin = (centres[-1] - centres[0]) / (len(centres) - 1) / 2
            low, high = max(float(centres[0] - half_bin), 0.0), float(centres[-1] + half_bin)
            return Tables("laplacian", 32, low, high, {"psnr": quality}, {"psnr": math.inf})
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"it holds no usable tables under 'hmap': {error!r}") from error


def _backbone(state: StateDict) -> str | None:
    return next(
        (name for name, layer in _IDENTIFYING_LAYERS.items() if state.has_layer(layer)), None
    )


def _table(file: TorchFile, stored: Any) -> Array:
    """From an array, or from a list of rows."""

    def items(each: Any, most: int) -> Any:
        each = file.array(each) if isinstance(each, Call) else each
        intact(len(each) <= most, "they are too large")
        return each

    rows = (items(row, MAX_BINS) for row in items(stored, MAX_WIDTHS + 1))
    return np.array([[float(number) for number in row] for row in rows])
