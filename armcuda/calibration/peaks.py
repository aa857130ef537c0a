"""Measures how high each channel's activations go, which sets its step in int8."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from armcuda.data.reduction import Levels
from armcuda.engines.quantising import shape_of_sums
from armcuda.models.model import Model
from armcuda.networks.program import Program


def with_peaks(model: Model, pictures: Iterable[Levels]) -> Model:
    """The model with its peaks on these grey inputs, or without any if it does not suit int8."""
    programs = model.programs(keep_grey=True)
    if (shape := shape_of_sums(programs, channels=1)) is None:
        return replace(model, peaks=None)
    units = (np.asarray(picture / 255, np.float32) for picture in pictures)
    return replace(model, peaks=extreme_sums(programs, shape, units)[:, :, 1].clip(0))


def extreme_sums(
    programs: list[Program], shape: tuple[int, int, int], pictures: Iterable[NDArray[np.float32]]
) -> NDArray[np.float32]:
    """`[branch, layer, lowest and highest, channel]`, before the activation."""
    extremes = np.full((*shape[:2], 2, shape[2]), [[np.inf], [-np.inf]], np.float32)
    for picture in pictures:
        for program, by_layer in zip(programs, extremes, strict=True):
            for sums, (lowest, highest) in zip(_sums(program, picture), by_layer, strict=False):
                used = slice(len(sums))
                lowest[used] = np.minimum(lowest[used], sums.amin((1, 2)).numpy())
                highest[used] = np.maximum(highest[used], sums.amax((1, 2)).numpy())
    return np.nan_to_num(extremes, posinf=0, neginf=0)


def _sums(program: Program, picture: NDArray[np.float32]) -> Iterator[Tensor]:
    """Of each layer but the last, as `[channel, y, x]`."""
    mean = np.array(program.mean[: program.instructions[0].inputs], np.float32)
    centred = np.atleast_3d(picture) - mean
    values = F.pad(torch.from_numpy(centred).permute(2, 0, 1), (1, 1, 1, 1), "replicate")
    for index, layer in enumerate(program.instructions[:-1]):
        weights, bias, slopes, offset = map(
            torch.tensor, (layer.weights, layer.bias, layer.slopes, layer.offset)
        )
        sums = F.conv2d(values, weights.view(layer.outputs, -1, 3, 3), bias, padding=min(index, 1))
        yield sums
        values = F.prelu(sums[None], slopes)[0] + offset[:, None, None]
