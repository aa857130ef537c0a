"""Edge scores of a CUDA tensor, which need no model."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.cuda.device import Device, TorchDevice
from armcuda.images.scores import OPERATORS
from armcuda.images.views import Image, NativeImage

if TYPE_CHECKING:
    import torch


def runs_on(device: torch.device) -> bool:
    return find_spec("armcuda._cuda") is not None and TorchDevice(str(device)).runs_our_kernels()


def edge_scores(image: Image, patch: int, operator: str) -> NDArray[np.int32]:
    """Scores the tensor where it is, and waits for the result."""
    native, device = import_module("armcuda._cuda"), TorchDevice(str(image.pixels.device))
    return score_patches(native, device, image.native(), patch, operator)


def score_patches(
    native: ModuleType, device: Device, image: NativeImage, patch: int, operator: str
) -> NDArray[np.int32]:
    height, width, _ = image[2]
    rows, columns = -(-height // patch), -(-width // patch)
    with device.queue() as stream:
        scores = device.empty(rows * columns * np.dtype(np.int32).itemsize)
        arguments = image, patch, OPERATORS.index(operator)
        native.score(*arguments, device.address(scores), device.index, stream)
        return device.download(scores).view(np.int32).reshape(rows, columns)
