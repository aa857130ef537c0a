"""Operations that enlarge, rewritten as the kernels of a convolution before a pixel shuffle.

Kernels are `[output, input, row, column]`, and output `(c * factor + y) * factor + x` becomes
channel `c` at sub-pixel position `(y, x)`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from armcuda.networks.costs import RESIZE_RADII
from armcuda.networks.program import Floats


def sub_pixel_kernels(transposed: Floats, stride: int, pads: Sequence[int]) -> Floats:
    """For a transposed convolution that cuts `pads` from its top, left, bottom and right."""
    radius, shares = -(-max(pads) // stride), []
    for size, pad in zip(transposed.shape[2:], pads, strict=False):
        # Phase p of an output pixel meets the input pixel at offset t through tap p + pad - s * t.
        phases, offsets, taps = np.ogrid[:stride, -radius : radius + 1, :size]
        shares.append((taps == phases + pad - stride * offsets).astype(np.float32))
    return _by_phase(transposed.swapaxes(0, 1), *shares)


def kernels_after_repeat(kernels: Floats, factor: int) -> Floats:
    """For a nearest-neighbour enlargement followed by these kernels."""
    if factor == 1:
        return kernels
    radius = kernels.shape[2] // 2
    reach = -(-radius // factor)
    phases, offsets, taps = np.ogrid[:factor, -reach : reach + 1, -radius : radius + 1]
    return _by_phase(kernels, ((phases + taps) // factor == offsets).astype(np.float32))


def resize_kernels(channels: int, factor: int, mode: Literal["bilinear", "bicubic"]) -> Floats:
    """For an interpolation, whose source must repeat its edge."""
    radius = RESIZE_RADII[mode]
    phases, offsets = np.ogrid[:factor, -radius : radius + 1]
    weights = interpolation_weights(np.abs((phases + 0.5) / factor - 0.5 - offsets), mode)
    return _by_phase(identity_kernels(channels), weights[:, :, None])


def interpolation_weights(d: Floats, mode: Literal["bilinear", "bicubic"]) -> Floats:
    """Of pixels at these distances. Bicubic is Keys's with a = -0.75, as in torch."""
    if mode == "bilinear":
        return np.asarray((1 - d).clip(0), np.float32)
    near, far = (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0)).astype(np.float32)


def identity_kernels(channels: int) -> Floats:
    return np.eye(channels, dtype=np.float32)[:, :, None, None]


def ungrouped(kernels: Floats, groups: int) -> Floats:
    """The same convolution with one group: zeros join outputs to the other groups' inputs."""
    if groups == 1:
        return kernels
    outputs, inputs, side, _ = kernels.shape
    dense = np.zeros((groups, outputs // groups, groups, inputs, side, side), np.float32)
    dense[range(groups), :, range(groups)] = kernels.reshape(groups, -1, inputs, side, side)
    return dense.reshape(outputs, groups * inputs, side, side)


def regrouped(kernels: Floats, groups: int) -> tuple[Floats, int]:
    """The inverse of `ungrouped` where that loses no weight, with the number of groups."""
    outputs, inputs, side, _ = kernels.shape
    if groups == 1 or outputs % groups or inputs % groups:
        return kernels, 1
    blocks = kernels.reshape(groups, outputs // groups, groups, inputs // groups, side, side)
    own = blocks[range(groups), :, range(groups)].reshape(outputs, -1, side, side)
    return (own, groups) if np.count_nonzero(own) == np.count_nonzero(kernels) else (kernels, 1)


def widened(kernels: Floats, side: int) -> Floats:
    margin = (side - kernels.shape[2]) // 2
    return np.pad(kernels, ((0, 0), (0, 0), (margin,) * 2, (margin,) * 2)) if margin else kernels


def _by_phase(kernels: Floats, rows: Floats, columns: Floats | None = None) -> Floats:
    """`rows[phase, offset, tap]` is how much of a tap falls on the source pixel at an offset."""
    columns = rows if columns is None else columns
    made = np.einsum("oiab,pya,qxb->opqiyx", kernels, rows, columns, optimize=True)
    return np.asarray(made.reshape(-1, *made.shape[3:]), np.float32)
