"""Plain work on an image's samples, wherever they lie."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.scores import value_range
from armcuda.images.views import Image, can_be_read, gatherable, on_host, widened
from armcuda.native import finish

# Resampling and augmentation overshoot a little; 0 to 255, or -1 to 1, is a mistake.
FLOAT_RANGE = (-0.5, 1.5)


def copy_pixels(source: Image, target: Image, threads: int) -> None:
    if on_host(source.pixels) and on_host(target.pixels):
        finish(_cpu.copying(source.unordered(), target.unordered(), threads), share=1)
    else:
        target.pixels[:].copy_(source.pixels)


def repeat_pixels(source: Image, target: Image, scale: int) -> None:
    """Makes each pixel a block."""
    wide = widened(source.pixels.clip(0, 1) if source.holds_floats else source.pixels, scale)
    for phase in range(scale):
        gatherable(target.pixels)[phase::scale] = wide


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
