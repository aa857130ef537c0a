"""Lanczos resizing, which follows the networks when no whole scale gives the size asked for."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.views import (
    FULL_SCALE,
    Image,
    NativeImage,
    Pixels,
    array_library,
    on_host,
    sample_type,
)
from armcuda.native import finish, instruction_set, thread_count

LOBES = 3
# Explained beside their twins in `csrc/cpu/simd/resample.h`.
CLEAR_WEIGHT, NEARLY_OPAQUE = 1e-20, 1 - 2e-6

# For each position of the result, the first one that it reads, and the weights from there on.
Taps = tuple[NDArray[np.int32], NDArray[np.float32]]


class NativeResampling(NamedTuple):
    """The twin of `Resampling` in `csrc/cpu/pixel_kernels.h`, which explains the fields."""

    terms: Sequence[tuple[NativeImage, float]]
    target: NativeImage
    rows: Taps
    columns: Taps
    white: float
    offset: float = 0
    shift: int = 0
    adds_to_target: bool = False

    @staticmethod
    def between(source: Image, target: Image, rows: Taps, columns: Taps) -> NativeResampling:
        if source.bgr == target.bgr:  # the order does not matter, and forwards is faster
            source, target = Image(source.pixels), Image(target.pixels)
        terms = [(source.native(), _white(target) / _white(source))]
        return NativeResampling(terms, target.native(), rows, columns, _white(target))


def resize(
    source: Image,
    target: Image,
    *,
    wrap: bool,
    threads: int,
    rows: Taps | None = None,
    columns: Taps | None = None,
) -> None:
    """Fills `target`, of any size. Alpha weighs the colour, so hidden colour stays hidden.

    `rows` and `columns` are for a part of a larger picture, whose pixels need not line up with the
    result's. Tensors on other devices, or with gradients, run in torch.
    """
    if not on_host(source.pixels):
        resize_in_torch(source, target, wrap, rows, columns)
        return
    rows = rows or taps_between(source.shape[0], target.shape[0])
    columns = columns or taps_between(source.shape[1], target.shape[1])
    resampling = NativeResampling.between(source, target, rows, columns)
    finish(_cpu.resampling([resampling], wrap, instruction_set(), thread_count(threads)), share=1)


def resize_in_torch(
    source: Image, target: Image, wrap: bool, rows: Taps | None = None, columns: Taps | None = None
) -> None:
    torch = sys.modules["torch"]
    values = unit_tensor(source)
    if source.has_alpha:
        alpha = values[:, :, -1:].clamp(min=CLEAR_WEIGHT)
        values = torch.cat([values[:, :, :-1] * alpha, alpha], 2)
    values = _filtered(values.swapaxes(0, 1), target.shape[1], wrap, columns)
    values = _filtered(values.swapaxes(0, 1), target.shape[0], wrap, rows)
    if source.has_alpha:
        weight = values[:, :, -1:]
        alpha = torch.where(weight > NEARLY_OPAQUE, 1, weight * (weight > 2 * CLEAR_WEIGHT))
        values = torch.cat([(values[:, :, :-1] / weight).nan_to_num(), alpha], 2)
    store_unit_tensor(values, target)


def unit_tensor(image: Image) -> Pixels:
    """A tensor's samples as floats from 0 to 1."""
    return image.pixels.float() / _white(image)


def store_unit_tensor(values: Pixels, target: Image) -> None:
    values = values.clamp(0, 1)
    target.pixels.copy_(values if target.holds_floats else (values * _white(target) + 0.5).int())


def taps_between(before: int, after: int) -> Taps:
    step = before / after
    return lanczos_taps(after, (step - 1) / 2, step)


@lru_cache(maxsize=32)
def lanczos_taps(count: int, start: float, step: float) -> Taps:
    """Position `p` of the result lies at `start + p * step` of the input."""
    if (start, step) == (0, 1):
        return np.arange(count, dtype=np.int32), np.ones((count, 1), np.float32)
    stretch, centres = max(step, 1), start + np.arange(count) * step
    first = np.floor(centres - LOBES * stretch) + 1
    distances = (np.arange(math.ceil(2 * LOBES * stretch)) + (first - centres)[:, None]) / stretch
    return first.astype(np.int32), _weights(distances).astype(np.float32)


def _taps_on_device(before: int, after: int, device: object) -> tuple[Pixels, Pixels]:
    """`taps_between` without a copy from the host, which would wait and could not be captured.

    Not cached, as a CUDA graph or another stream could outlive the entry. Positions count units
    of `1 / (2 * after)` in integers, since float32 is too coarse and some devices lack float64.
    """
    arange, longer = sys.modules["torch"].arange, max(before, after)
    centres = (2 * arange(after, device=device) + 1) * before - after
    first = (centres - 2 * LOBES * longer) // (2 * after) + 1
    positions = first[:, None] + arange(math.ceil(2 * LOBES * longer / after), device=device)
    return first, _weights((positions * (2 * after) - centres[:, None]).float() / (2 * longer))


def _weights(distances: Pixels) -> Pixels:
    sinc = array_library(distances).sinc
    weights = sinc(distances) * sinc(distances / LOBES) * (abs(distances) < LOBES)
    return weights / weights.sum(1)[:, None]


def _filtered(lines: Pixels, count: int, wrap: bool, taps: Taps | None) -> Pixels:
    """A tensor with `count` entries along its first axis."""
    if taps:
        first, weights = (sys.modules["torch"].tensor(each, device=lines.device) for each in taps)
    elif count == len(lines):
        return lines
    else:
        first, weights = _taps_on_device(len(lines), count, lines.device)
    result = lines.new_zeros((count, *lines.shape[1:]))
    for tap in range(weights.shape[1]):
        index = (first + tap) % len(lines) if wrap else (first + tap).clamp(0, len(lines) - 1)
        result = result + lines.index_select(0, index) * weights[:, tap, None, None]
    return result


def _white(image: Image) -> int:
    return FULL_SCALE.get(sample_type(image.pixels), 1)
