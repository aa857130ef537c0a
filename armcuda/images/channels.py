"""Gives any channels to the networks in the form that they know: light, from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

CMYK = 4
Samples = NDArray[Any]
Enlarge = Callable[[Samples], Samples]


def enlarge_channels(samples: Samples, colours: int, alpha: bool, enlarge: Enlarge) -> Samples:
    """`(H, W, C)` of any type and range: 1, 3 or `CMYK` colours, alpha if any, and then others."""
    if samples.dtype in (np.uint8, np.uint16):
        return _in_groups(samples, colours, alpha, enlarge)
    # The engines clamp to [0, 1], so other values are brought into it and taken back.
    lowest, span = _ranges(samples, colours, alpha)
    precise = np.float32 if samples.itemsize < 4 or samples.dtype == np.float32 else np.float64
    result = _in_groups(((samples - lowest) / span).astype(precise), colours, alpha, enlarge)
    if lowest.any() or (span != 1).any():
        result *= span.astype(precise)
        result += lowest.astype(precise)
    return result if samples.dtype.kind == "f" else result.round().astype(samples.dtype)


def _ranges(samples: Samples, colours: int, alpha: bool) -> tuple[Samples, Samples]:
    """For each channel, the value that becomes 0 and the span that becomes 1."""
    lowest, highest = (np.array(end(samples, (0, 1)), np.float64) for end in (np.amin, np.amax))
    if not np.isfinite([lowest, highest]).all():
        raise ValueError("it holds NaN or infinity, which would spread: replace them first")
    lowest[:colours], highest[:colours] = lowest[:colours].min(), highest[:colours].max()
    within = (lowest >= 0) & (highest <= 1) & (samples.dtype.kind == "f")
    lowest[within], highest[within] = 0, 1
    if alpha:
        lowest[colours] = 0
    return lowest, np.where(highest > lowest, highest - lowest, 1)


def _in_groups(samples: Samples, colours: int, alpha: bool, enlarge: Enlarge) -> Samples:
    channels, inks = samples.shape[2], colours == CMYK
    if not inks and channels == colours + alpha:
        return enlarge(samples)
    full = samples.dtype.type(1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max)
    light = samples.copy()
    if inks:  # paper less its cyan, magenta and yellow is a picture in red, green and blue
        light[:, :, :CMYK] = full - light[:, :, :CMYK]
    pictures = [[0, 1, 2], [3]] if inks else [list(range(colours))]
    groups = [picture + [colours] * alpha for picture in pictures]
    result = None
    for group in groups + [[other] for other in range(colours + alpha, channels)]:
        part = enlarge(light[:, :, group])
        if result is None:
            result = np.empty((*part.shape[:2], channels), samples.dtype)
        result[:, :, group] = part
    assert result is not None
    if inks:
        np.subtract(full, result[:, :, :CMYK], out=result[:, :, :CMYK])
    return result
