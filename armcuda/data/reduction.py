"""Reductions of a picture: MATLAB's bicubic, by which the field makes its inputs, and others."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from armcuda.images import lanczos, views
from armcuda.images.lanczos import Taps
from armcuda.native import thread_count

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
    for axis in (0, 1):  # one after the other, as MATLAB rounds after each
        taps = [lanczos.taps_between(side, side) for side in picture.shape[:2]]
        taps[axis] = _bicubic_taps(picture.shape[axis], scale)
        reduced = np.empty((len(taps[0][0]), len(taps[1][0]), picture.shape[2]), np.uint8)
        images = views.Image(picture), views.Image(reduced)
        lanczos.resize(
            *images, wrap=False, threads=thread_count(None), rows=taps[0], columns=taps[1]
        )
        picture = reduced
    return picture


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


@lru_cache(maxsize=32)
def _bicubic_taps(size: int, scale: int) -> Taps:
    """Beyond its ends the line is mirrored, so those weights join the ones that they repeat."""
    count = 4 * scale + scale % 2
    distance = np.abs(np.arange(count) - (count - 1) / 2) / scale
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    mirrored = np.pad(np.arange(size), (count - scale) // 2, "symmetric")
    read = sliding_window_view(mirrored, count)[::scale]
    first, weights = read.min(1, keepdims=True), np.zeros(read.shape, np.float32)
    places = np.arange(len(read))[:, None], read - first
    np.add.at(weights, places, np.where(distance <= 1, near, far) / scale)
    return first[:, 0].astype(np.int32), weights
