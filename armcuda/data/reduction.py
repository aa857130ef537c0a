"""Reductions of a picture: MATLAB's bicubic, by which the field makes its inputs, and others."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

Levels = NDArray[np.uint8]  # an 8-bit picture: (H, W, 3) RGB, or (H, W, 1) grey


_FILTERS = (Image.Resampling.BOX, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS)


def to_pillow(picture: Levels) -> Image.Image:
    return Image.fromarray(picture[:, :, 0] if picture.shape[2] == 1 else picture)


def from_pillow(image: Image.Image) -> Levels:
    return np.atleast_3d(np.asarray(image, np.uint8))


def to_grey(picture: Levels) -> Levels:
    return from_pillow(to_pillow(picture).convert("L"))


def resize(
    picture: Levels, height: int, width: int, kind: Image.Resampling = Image.Resampling.BICUBIC
) -> Levels:
    if picture.shape[:2] == (height, width):
        return picture
    return from_pillow(to_pillow(picture).resize((width, height), kind))


def crop_to_multiple(picture: Levels, scale: int) -> Levels:
    height, width = picture.shape[:2]
    return picture[: height - height % scale, : width - width % scale]


def reduce_bicubic(picture: Levels, scale: int) -> Levels:
    """Reduces `(H, W, C)` pixels, whose sides are multiples of `scale`, as `imresize` does."""
    shortened = _reduce_axis(picture, 0, scale)
    return _reduce_axis(shortened, 1, scale)


def reduce_by_area(picture: Levels, scale: int) -> Levels:
    """The mean of each block, which is how a screen's text and lines are rendered."""
    return from_pillow(to_pillow(picture).reduce(scale))


def reduce_at_random(picture: Levels, scale: int, rng: np.random.Generator) -> Levels:
    """By a filter that is softer or sharper than bicubic."""
    choice = int(rng.integers(len(_FILTERS) + 1))
    if choice < len(_FILTERS):
        height, width = (side // scale for side in picture.shape[:2])
        return resize(picture, height, width, _FILTERS[choice])
    # The sharpest: only the middle of each block, as a resize without antialiasing takes it.
    middle = ((scale - 1) // 2, scale // 2)
    total = sum(picture[y::scale, x::scale].astype(np.uint16) for y in middle for x in middle)
    return np.asarray((total + 2) // 4, np.uint8)


def _reduce_axis(picture: Levels, axis: int, scale: int) -> Levels:
    taps = _taps(scale)
    margin = (len(taps) - scale) // 2
    mirrored = np.pad(np.arange(picture.shape[axis]), margin, "symmetric")
    padded = torch.from_numpy(picture.take(mirrored, axis))[None].permute(0, 3, 1, 2).float()
    channels = picture.shape[2]
    kernel = taps.view((-1, 1) if axis == 0 else (1, -1)).expand(channels, 1, -1, -1)
    stride = (scale, 1) if axis == 0 else (1, scale)
    reduced = F.conv2d(padded, kernel, stride=stride, groups=channels)
    # MATLAB rounds halves up, after each pass.
    return reduced.add_(0.5).clamp_(0, 255).byte()[0].permute(1, 2, 0).numpy()


def _taps(scale: int) -> Tensor:
    count = 4 * scale + scale % 2
    distance = np.abs(np.arange(count) - (count - 1) / 2) / scale
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return torch.tensor(np.where(distance <= 1, near, far) / scale, dtype=torch.float32)
