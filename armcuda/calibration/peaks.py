"""Measures how high each channel's activations go, which sets its step in int8."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.quantising import shape_of_peaks
from armcuda.models.model import Model
from armcuda.networks.program import Floats, Program


def with_peaks(model: Model, pictures: Iterable[NDArray[np.uint8]]) -> Model:
    """The model with its peaks on these grey inputs, or without any if it does not suit int8."""
    programs = model.programs(keep_grey=True)
    if (shape := shape_of_peaks(programs)) is None:
        return replace(model, peaks=None)
    peaks = np.zeros(shape, np.float32)
    for picture in pictures:
        for program, by_layer in zip(programs, peaks, strict=True):
            for values, highest in zip(_activations(program, picture), by_layer, strict=False):
                found = values.max((1, 2))
                highest[: len(found)] = np.maximum(highest[: len(found)], found)
    return replace(model, peaks=peaks)


def _activations(program: Program, picture: NDArray[np.uint8]) -> Iterator[Floats]:
    """What each ReLU makes, as `[channel, y, x]`."""
    height, width = picture.shape[:2]
    values = picture.reshape(1, height, width) / np.float32(255) - np.float32(program.mean[0])
    for index, layer in enumerate(program.instructions[:-1]):
        padded = np.pad(values, ((0, 0), (1, 1), (1, 1)), "constant" if index else "edge")
        kernels = layer.weights.reshape(layer.outputs, layer.inputs, 3, 3)
        sums = np.zeros((layer.outputs, height, width), np.float32) + layer.bias[:, None, None]
        for y, x in np.ndindex(3, 3):
            sums += np.tensordot(kernels[:, :, y, x], padded[:, y : y + height, x : x + width], 1)
        active = np.maximum(sums, 0)
        yield active
        values = active + layer.offset[:, None, None]
