"""Starting a supernet from the weights of a related one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from armcuda.data.folders import CHECKPOINT_FILE, MODEL_FILE
from armcuda.models.catalogue import DEFAULT_SCALE, open_graph_model, shipped_models
from armcuda.networks.graph import Graph
from armcuda.networks.supernet import Supernet
from armcuda.training.checkpoint import open_trained


def start_from(supernet: Supernet, source: str) -> None:
    """`source` is a shipped name, with or without a scale as in "plain-x4", or a file."""
    donor = open_graph_model(
        open_trained(*_shipped(source, supernet.graph.scale) or (source, None))
    )
    if not warm_start(supernet, donor.graph, donor.weights):
        raise ValueError(f"{source} has no layer in common with {supernet.graph.backbone}")


def start_name(source: str, scale: int) -> str:
    """What a model records of its start, which holds nothing of the machine's folders."""
    if shipped := _shipped(source, scale):
        return "{}-x{}".format(*shipped)
    path = Path(source).absolute()
    return path.parent.name if path.name in (CHECKPOINT_FILE, MODEL_FILE) else path.stem


def _shipped(source: str, scale: int) -> tuple[str, int] | None:
    for name, scales in shipped_models().items():
        if source == name:
            return name, scale if scale in scales else DEFAULT_SCALE
        for each in scales:
            if source == f"{name}-x{each}":
                return name, each
    return None


@torch.no_grad()
def warm_start(supernet: Supernet, donor: Graph, weights: Mapping[str, NDArray[np.float32]]) -> int:
    """Copies what overlaps of each same-named tensor, and returns how many were copied."""
    theirs = {layer.name: layer for layer in donor.layers}
    ours = {layer.name: layer for layer in supernet.graph.layers}
    copied = 0
    for name, tensor in supernet.named_weights().items():
        if name not in weights or weights[name].shape[2:] != tensor.shape[2:]:
            continue
        given, (layer, _, kind) = torch.tensor(weights[name]), name.rpartition(".")
        if kind != "slope" and (old := theirs[layer]).upscale != (new := ours[layer]).upscale:
            if old.conv.transposed or new.conv.transposed:
                continue
            given = _fold(given, old.upscale, new.upscale)
        overlap = tuple(slice(min(sizes)) for sizes in zip(given.shape, tensor.shape, strict=True))
        tensor[overlap] = given[overlap]
        copied += 1
    return copied


def _fold(weight: torch.Tensor, old: int, new: int) -> torch.Tensor:
    """For a shuffle by `new`: each sub-pixel is the mean of the old ones that it covers."""
    fine = weight.unflatten(0, (-1, old, old)).repeat_interleave(new, 1).repeat_interleave(new, 2)
    blocks = fine.unflatten(2, (new, old)).unflatten(1, (new, old))
    return torch.mean(blocks, (2, 4)).flatten(0, 2)
