"""Makes a page's samples upright, and its colour straight."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armcuda.files.pictures.picture import Raster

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
