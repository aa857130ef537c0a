"""Tells the combing of true fields from text and line art, whose strokes are one row thin too."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from armcuda.ffmpeg import Frame
from armcuda.images.frames.layouts import samples

_TALL = 10  # rows that are light and dark in turn; a small E has seven
_FAINT, _MOVED, _SHARP = 1, 8, 32  # differences, in 8-bit levels


class Combing(NamedTuple):
    """Counts of places in a few frames."""

    moving: int
    strokes: int  # one row that differs sharply from both of its neighbours
    tall: int  # combs
    bold: int  # tall combs that are no mere ringing of a codec
    ordered: int  # the majority of tall combs whose same field leads the change over time

    @staticmethod
    def of(frames: Sequence[Frame]) -> Combing:
        if len(frames) < 3 or frames[0].height < _TALL:
            return Combing(0, 0, 0, 0, 0)
        levels = np.array([sampled_luma(frame) for frame in frames], np.float32)
        steps = np.diff(levels[1:-1], axis=1)
        steps[:, 1::2] *= -1  # each is now the bottom field less the top
        combs, strokes = _common(steps, _TALL - 1), _common(steps, 2)
        change = (levels[2:] - levels[:-2])[:, _TALL // 2 - 1 :]
        change = (change[:, :-1:2] + change[:, 1::2])[:, : combs.shape[1]] / 2
        is_tall = abs(combs) > _FAINT
        leads = is_tall & (abs(change) > abs(combs) / 2)
        return Combing(
            int((abs(change) > _MOVED).sum()),
            int((abs(strokes) > _SHARP).sum()),
            int(is_tall.sum()),
            int((abs(combs) > _MOVED).sum()),
            abs(int(np.sign(combs * change)[leads].sum())),
        )

    @property
    def proves_fields(self) -> bool:
        """Text makes no tall combs, and those of hatching have no order in time."""
        is_ordered = self.ordered > max(0.002 * self.moving, 0.12 * self.tall, 20)
        return is_ordered and not self.is_line_art

    @property
    def is_line_art(self) -> bool:
        return self.strokes > 0.02 * self.moving and self.bold < 0.002 * self.strokes


def sampled_luma(frame: Frame) -> np.ndarray:
    """Every row of some of the columns, in 8-bit levels."""
    # Converting a frame changes its tags for a moment, while another thread may be enlarging it.
    is_planar = frame.format.is_planar and not frame.format.is_rgb
    grey = frame if is_planar else frame.reformat(format="gray", threads=1)
    depth = grey.format.components[0].bits
    luma = samples(grey.planes[0], depth)[:, :: max(frame.width // 180, 1), 0]
    return luma if depth == 8 else luma / np.float32(2 ** (depth - 8))


def _common(steps: np.ndarray, count: int) -> np.ndarray:
    """From every other row: the least of `count` steps that have one sign, and else 0."""
    starts = steps.shape[1] - count + 1
    runs = [steps[:, first : first + starts : 2] for first in range(count)]
    least: np.ndarray = reduce(np.minimum, runs).clip(min=0) + reduce(np.maximum, runs).clip(max=0)
    return least
