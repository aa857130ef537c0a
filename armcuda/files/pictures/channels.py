"""Gives a page's channels to the networks in the form that they know: light, from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armcuda.files.enlarging import Enlarge
from armcuda.files.pictures import vips
from armcuda.files.pictures.picture import CMYK, Page, Raster
from armcuda.inference.sizing import Sizing

_TURNS: dict[int, Callable[[Raster], Raster]] = {
    2: np.fliplr,
    3: lambda frame: frame[::-1, ::-1],
    4: np.flipud,
    5: lambda frame: frame.swapaxes(0, 1),
    6: lambda frame: np.rot90(frame, -1),
    7: lambda frame: frame[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90,
}


def upright(frame: Raster, orientation: int) -> Raster:
    return np.ascontiguousarray(_TURNS[orientation](frame)) if orientation in _TURNS else frame


def unpremultiplied(frame: Raster, colours: int) -> Raster:
    """Straight colour, from colour that is stored multiplied by the alpha that follows it."""
    whole, alpha = frame.dtype.kind != "f", frame[:, :, colours, None].astype(np.float64)
    full = np.iinfo(frame.dtype).max if whole else 1
    straight = frame[:, :, :colours] * (full / np.where(alpha > 0, alpha, full))
    straight = straight.round().clip(max=full) if whole else straight
    return np.concatenate([straight.astype(frame.dtype), frame[:, :, colours:]], axis=2)


def enlarged(frame: Raster, page: Page, sizing: Sizing, enlarge: Enlarge) -> Raster:
    if frame.dtype in (np.uint8, np.uint16):
        return _in_groups(frame, page, sizing, enlarge)
    # The engines clamp to [0, 1], so other values are brought into it and taken back.
    lowest, span = _ranges(frame, page)
    precise = np.float32 if frame.itemsize < 4 or frame.dtype == np.float32 else np.float64
    result = _in_groups(((frame - lowest) / span).astype(precise), page, sizing, enlarge)
    np.clip(result, 0, 1, out=result)
    if lowest.any() or (span != 1).any():
        result *= span.astype(precise)
        result += lowest.astype(precise)
    return result if frame.dtype.kind == "f" else result.round().astype(frame.dtype)


def _ranges(frame: Raster, page: Page) -> tuple[Raster, Raster]:
    """For each channel, the value that becomes 0 and the span that becomes 1."""
    lowest, highest = (np.array(end(frame, (0, 1)), np.float64) for end in (np.amin, np.amax))
    if not np.isfinite([lowest, highest]).all():
        raise ValueError("it holds NaN or infinity, which would spread: replace them first")
    colours = slice(page.colours)
    lowest[colours], highest[colours] = lowest[colours].min(), highest[colours].max()
    within = (lowest >= 0) & (highest <= 1) & (frame.dtype.kind == "f")
    lowest[within], highest[within] = 0, 1
    if page.alpha:
        lowest[page.colours] = 0
    return lowest, np.where(highest > lowest, highest - lowest, 1)


def _in_groups(frame: Raster, page: Page, sizing: Sizing, enlarge: Enlarge) -> Raster:
    if page.colours != CMYK and not page.extra_channels:
        result: Raster = enlarge(frame)
    else:
        full = frame.dtype.type(1 if frame.dtype.kind == "f" else np.iinfo(frame.dtype).max)
        inks = page.colours == CMYK
        alpha = [page.colours] * page.alpha
        groups = [[0, 1, 2], [3]] if inks else [list(range(page.colours))]
        result = np.empty((*sizing.enlarged[::-1], frame.shape[2]), frame.dtype)
        light = frame.copy()
        if inks:  # paper less its cyan, magenta and yellow is a picture in red, green and blue
            light[:, :, :CMYK] = full - light[:, :, :CMYK]
        extras = [[index] for index in range(page.colours + page.alpha, frame.shape[2])]
        for group in [*(colours + alpha for colours in groups), *extras]:
            result[:, :, group] = enlarge(light[:, :, group])
        if inks:
            np.subtract(full, result[:, :, :CMYK], out=result[:, :, :CMYK])
    if sizing.result == sizing.enlarged:
        return result
    return vips.resampled(result, sizing.result, page.colours if page.alpha else None)
