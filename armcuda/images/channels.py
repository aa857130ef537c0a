"""Splits samples of any type and layout into images that a network takes, and joins the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

CMYK = 4
Samples = NDArray[Any]
Mask = NDArray[np.bool_]

_HUGE = 1e30  # no measurement is this large, but most marks for no data in floats are
_CUSTOMARY_MARKS = (
    *(-999, -9999, -99999, -999999, -32767, -32768, 32767, 65535),
    *(-(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
)
_FAR = 1e4  # any value is a mark if it lies this many times the others' range away from them
_FILL_STEPS = (1, 2, 4, 8, 16, 32)


class Channels:
    """`(H, W, C)` samples: 1, 3 or `CMYK` colours, alpha if any, and then other channels.

    Enlarge each of `groups`, and give the results to `join`. `no_data` is the value that the file
    declares for missing samples.
    """

    def __init__(
        self, samples: Samples, colours: int, alpha: bool, no_data: float | None = None
    ) -> None:
        self._samples, self._no_data, self._inks = samples, no_data, colours == CMYK
        self._marks = _no_data_marks(samples, no_data)
        values = samples if self._marks is None else _filled(samples, self._marks)
        self._range = None
        if samples.dtype not in (np.uint8, np.uint16):  # the engines clamp to [0, 1]
            lowest, span = self._range = _ranges(values, colours, alpha)
            precise = np.float32 if samples.itemsize < 4 or samples.dtype == "f4" else np.float64
            values = ((values - lowest) / span).astype(precise)
        if self._inks:  # inverted, cyan, magenta and yellow are red, green and blue
            values = _invert_inks(values.copy())
        self.values: Samples = values  # in the networks' range, with the marks filled in
        pictures = [[0, 1, 2], [3]] if self._inks else [list(range(colours))]
        self._indices = [picture + [colours] * alpha for picture in pictures]
        self._indices += [[other] for other in range(colours + alpha, samples.shape[2])]
        whole = len(self._indices) == 1
        self.groups = [values] if whole else [values[:, :, each] for each in self._indices]

    def join(self, enlarged: Sequence[Samples]) -> Samples:
        samples, result = self._samples, enlarged[0]
        if len(enlarged) > 1:
            result = np.empty((*result.shape[:2], samples.shape[2]), result.dtype)
            for indices, part in zip(self._indices, enlarged, strict=True):
                result[:, :, indices] = part
        if self._inks:
            _invert_inks(result)
        if self._range:
            result *= self._range[1].astype(result.dtype)
            result += self._range[0].astype(result.dtype)
            result = result if samples.dtype.kind == "f" else result.round().astype(samples.dtype)
        if self._marks is not None:
            sides = zip(samples.shape[:2], result.shape[:2], strict=True)
            nearest = np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))
            # Overshoot must not turn a valid sample into the declared mark either.
            where = self._marks[nearest] | (result == self._no_data)
            np.copyto(result, samples[nearest], where=where)
        return result


def _no_data_marks(samples: Samples, declared: float | None) -> Mask | None:
    """Where samples are missing. Enlarged as values, the marks would smear or swamp the rest."""
    marks = None if declared is None else samples == declared
    if samples.dtype in (np.uint8, np.uint16) or 0 <= samples.min() <= samples.max() <= 1:
        return marks
    unreal = ~(np.abs(samples, dtype=np.float64) < _HUGE)  # NaN too
    marks = unreal if marks is None else marks | unreal
    for end in (np.amin, np.amax):
        valid = samples[~marks]
        if valid.size and (rest := valid[valid != (extreme := end(valid))]).size:
            span = float(rest.max()) - float(rest.min())
            gap = abs(float(end(rest)) - float(extreme))
            if gap > span if float(extreme) in _CUSTOMARY_MARKS else gap > _FAR * span > 0:
                marks |= samples == extreme
    return marks if declared is not None or marks.any() else None


def _filled(samples: Samples, marks: Mask) -> Samples:
    """Each mark takes a near valid sample's value, so that a network sees no edge there."""
    missing = marks.copy()
    filled = np.where(marks, samples[~marks].min() if not marks.all() else 0, samples)
    for step in _FILL_STEPS:
        for axis, way in np.ndindex(2, 2):
            values, gaps = (each.swapaxes(0, axis)[:: 1 - 2 * way] for each in (filled, missing))
            reached = gaps[step:] & ~gaps[:-step]
            np.copyto(values[step:], values[:-step], where=reached)
            gaps[step:] &= ~reached
    return filled


def _ranges(samples: Samples, colours: int, alpha: bool) -> tuple[Samples, Samples]:
    """For each channel, the value that becomes 0 and the span that becomes 1."""
    lowest, highest = (np.array(end(samples, (0, 1)), np.float64) for end in (np.amin, np.amax))
    lowest[:colours], highest[:colours] = lowest[:colours].min(), highest[:colours].max()
    within = (lowest >= 0) & (highest <= 1) & (samples.dtype.kind == "f")
    lowest[within], highest[within] = 0, 1
    if alpha:
        lowest[colours] = 0
    return lowest, np.where(highest > lowest, highest - lowest, 1)


def _invert_inks(samples: Samples) -> Samples:
    full = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    np.subtract(full, samples[:, :, :CMYK], out=samples[:, :, :CMYK])
    return samples
