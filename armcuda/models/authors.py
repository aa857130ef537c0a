"""Opens the ARM authors' checkpoints: a `.pth` state dict, and the tables in its `.state`."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from armcuda.models.model import UNCALIBRATED_PATCH, Model
from armcuda.models.tables import Tables
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.costs import receptive_radius
from armcuda.networks.graph import Graph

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

# All that a `.state` needs beyond tensors: numpy arrays of numbers, under numpy 1's names too.
_reconstruct = importlib.import_module("numpy._core.multiarray")._reconstruct
_NUMPY_GLOBALS: list[Any] = [
    np.ndarray,
    np.dtype,
    _reconstruct,
    (_reconstruct, "numpy.core.multiarray._reconstruct"),
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
]


def authors_key(backbone: str, parameter: str) -> str:
    """The name that the authors give to one of our parameters."""
    layer, _, kind = parameter.partition(".")
    return _KEYS[backbone].get(parameter) or f"{_KEYS[backbone][layer]}.{kind}"


def load_authors_model(path: Path) -> Model:
    loaded = _load_restricted(path)
    tensors = {
        str(key).removeprefix("module."): tensor
        for key, tensor in (loaded.items() if isinstance(loaded, dict) else ())
        if isinstance(tensor, torch.Tensor)
    }
    graph = _recognise(tensors, path)
    weights = {
        name: tensors[authors_key(graph.backbone, name)].detach().float().numpy()
        for name in graph.parameter_shapes()
    }
    exact_context = min(receptive_radius(graph), UNCALIBRATED_PATCH)
    context = CARN_CONTEXT if graph.backbone == "carn" else exact_context
    state = path.with_suffix(".state")
    tables = _load_tables(state) if state.exists() else None
    try:
        return Model(graph, weights, context, tables, {"source": path.name})
    except ValueError as error:
        raise ValueError(f"{path} is a damaged model: {error}") from error


def _recognise(tensors: dict[str, torch.Tensor], path: Path) -> Graph:
    # Largest scale first: FSRCNN's shapes are the same at all, and the authors' is x4.
    for backbone in _KEYS:
        for scale in (4, 3, 2):
            graph = backbone_graph(backbone, scale)
            wanted = {
                authors_key(backbone, name): s for name, s in graph.parameter_shapes().items()
            }
            if all(key in tensors and tensors[key].shape == shape for key, shape in wanted.items()):
                return graph
    raise ValueError(f"{path} holds none of the ARM authors' networks ({', '.join(_KEYS)})")


def _load_tables(path: Path) -> Tables:
    state = _load_restricted(path)
    try:
        centres = np.asarray(state["hmap"]["hmap_x_list"], np.float64)[0]
        quality = np.asarray(state["hmap"]["hmap_y_mean_list"], np.float64)
        half_bin = (centres[-1] - centres[0]) / (len(centres) - 1) / 2
        low, high = max(float(centres[0] - half_bin), 0.0), float(centres[-1] + half_bin)
        return Tables("laplacian", 32, low, high, {"psnr": quality}, {"psnr": math.inf})
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} holds no usable tables under 'hmap': {error!r}") from error


def _load_restricted(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            with torch.serialization.safe_globals(_NUMPY_GLOBALS):
                return torch.load(file, map_location="cpu", weights_only=True)
        # The unpickler raises whatever a damaged stream leads it to.
        except Exception as error:
            raise ValueError(
                f"{path} is damaged, or holds objects other than tensors, which are never "
                f"unpickled ({type(error).__name__})"
            ) from error
