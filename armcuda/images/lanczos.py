"""Lanczos reduction, which follows the networks when no whole scale gives the size asked for."""

from __future__ import annotations

import math
import sys
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.views import FULL_SCALE, Image, Pixels, on_host, sample_type

LOBES = 3
# Explained beside their twins in `csrc/cpu/resample.cpp`.
CLEAR_WEIGHT, NEARLY_OPAQUE = 1e-20, 1 - 2e-6

Taps = tuple[NDArray[np.int32], NDArray[np.float32]]


def resize(
    source: Image,
    target: Image,
    *,
    wrap: bool,
    threads: int,
    rows: Taps | None = None,
    columns: Taps | None = None,
) -> None:
    """Fills `target`, of any size. Alpha weighs the colour, so hidden colour stays hidden."""
    if not on_host(source.pixels):
        return reduce_in_torch(source, target, wrap)
    rows = rows or taps_between(source.shape[0], target.shape[0])
    columns = columns or taps_between(source.shape[1], target.shape[1])
    _cpu.resample(source.unordered(), target.unordered(), rows, columns, wrap, threads)


def reduce_in_torch(source: Image, target: Image, wrap: bool) -> None:
    """The same for any device, with gradients."""
    torch = sys.modules["torch"]
    full = FULL_SCALE.get(sample_type(source.pixels), 1)
    values = source.pixels.float() / full
    if source.has_alpha:
        alpha = values[:, :, -1:].clamp(min=CLEAR_WEIGHT)
        values = torch.cat([values[:, :, :-1] * alpha, alpha], 2)
    values = _filtered(values.swapaxes(0, 1), target.shape[1], wrap)
    values = _filtered(values.swapaxes(0, 1), target.shape[0], wrap)
    if source.has_alpha:
        weight = values[:, :, -1:]
        alpha = torch.where(weight > NEARLY_OPAQUE, 1, weight * (weight > 2 * CLEAR_WEIGHT))
        values = torch.cat([(values[:, :, :-1] / weight).nan_to_num(), alpha], 2)
    values = values.clamp(0, 1)
    target.pixels.copy_(values if source.holds_floats else (values * full + 0.5).int())


def _filtered(lines: Pixels, count: int, wrap: bool) -> Pixels:
    """A tensor with `count` entries along its first axis."""
    first, weights = (
        sys.modules["torch"].tensor(array) for array in taps_between(len(lines), count)
    )
    first, weights = first.to(lines.device), weights.to(lines.device)
    result = lines.new_zeros((count, *lines.shape[1:]))
    for tap in range(weights.shape[1]):
        index = (first + tap) % len(lines) if wrap else (first + tap).clamp(0, len(lines) - 1)
        result = result + lines.index_select(0, index) * weights[:, tap, None, None]
    return result


def taps_between(before: int, after: int) -> Taps:
    step = before / after
    return lanczos_taps(after, (step - 1) / 2, step)


@lru_cache(maxsize=32)
def lanczos_taps(count: int, start: float, step: float) -> Taps:
    """For each position of the result, the first one that it reads, and the weights from there.

    Position `p` of the result lies at `start + p * step` of the input.
    """
    if (start, step) == (0, 1):
        return np.arange(count, dtype=np.int32), np.ones((count, 1), np.float32)
    stretch, centres = max(step, 1), start + np.arange(count) * step
    first = np.floor(centres - LOBES * stretch) + 1
    distances = (np.arange(math.ceil(2 * LOBES * stretch)) + (first - centres)[:, None]) / stretch
    weights = np.sinc(distances) * np.sinc(distances / LOBES) * (np.abs(distances) < LOBES)
    return first.astype(np.int32), (weights / weights.sum(1, keepdims=True)).astype(np.float32)
