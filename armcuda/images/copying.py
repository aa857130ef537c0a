"""Plain work on an image's samples, wherever they lie."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.scores import value_range
from armcuda.images.views import (
    Image,
    Pixels,
    array_library,
    can_be_read,
    gatherable,
    on_host,
    to_host,
)
from armcuda.native import finish

# Resampling and augmentation overshoot a little; 0 to 255, or -1 to 1, is a mistake.
FLOAT_RANGE = (-0.5, 1.5)


def copy_pixels(
    source: Image, target: Image, threads: int, where: Pixels | None = None, cell: int = 1
) -> None:
    """If `source` is smaller by a whole factor, each of its pixels becomes a block.

    `where` is a grid of squares of `cell` target pixels. Only those that are true are written.
    """
    if on_host(source.pixels) and on_host(target.pixels):
        grid = None if where is None else to_host(where)
        finish(_cpu.copying(source.unordered(), target.unordered(), threads, grid, cell), share=1)
        return
    # Through a new view: autograd refuses one that was made before its base had gradients.
    old, (height, width) = gatherable(target.pixels)[:], target.shape
    new = in_blocks(gatherable(source.pixels), height // source.shape[0])
    if where is not None:
        grid = array_library(old).as_tensor(where, device=old.device)
        new = new.where(in_blocks(grid, cell)[:height, :width, None], old)
    old.copy_(new)


def in_blocks(tensor: Pixels, side: int) -> Pixels:
    return tensor.repeat_interleave(side, 0).repeat_interleave(side, 1) if side > 1 else tensor


def clamped(image: Image) -> Image:
    return Image(image.pixels.clip(0, 1), image.bgr) if image.holds_floats else image


def fade_in(image: Image, earlier: NDArray[Any]) -> None:
    """Makes an array's first rows pass gradually from an earlier result for them to its own."""
    for index, (row, old) in enumerate(zip(image.pixels, earlier, strict=False)):
        mixed = old + (row.astype(np.float32) - old) * ((index + 0.5) / len(earlier))
        row[...] = mixed if image.holds_floats else mixed.round()


def check_values(image: Image) -> None:
    if not (image.holds_floats and can_be_read(image.pixels)):
        return
    if on_host(image.pixels):
        lowest, highest = value_range(image)
    else:
        lowest, highest = map(float, image.pixels.detach().aminmax())
    if math.isnan(lowest) or math.isnan(highest):
        raise ValueError("the image holds NaN: replace it, for example with nan_to_num")
    if lowest < FLOAT_RANGE[0] or highest > FLOAT_RANGE[1]:
        raise ValueError(
            f"float pixels must lie in [0, 1], but these run from {lowest:.4g} to {highest:.4g}: "
            "divide 0 to 255 by 255, or map -1 to 1 with (x + 1) / 2"
        )
