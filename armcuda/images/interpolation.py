"""Bicubic enlargement: what a patch gets when no network runs on it."""

from __future__ import annotations

import sys

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.copying import in_blocks
from armcuda.images.lanczos import NativeResampling, Taps, store_unit_tensor, unit_tensor
from armcuda.images.views import Image, on_host
from armcuda.native import finish, instruction_set, thread_count

# These two have twins in `csrc/core`.
_LARGEST_FUSED_SCALE, _CUBIC = 8, -0.75


def interpolate(
    source: Image,
    target: Image,
    threads: int | None = None,
    *,
    mask: NDArray[np.bool_] | None = None,
    patch: int = 32,
) -> None:
    """Fills `target`, which is larger by a whole scale. Both have 1 or 3 channels.

    With a `mask` of `[row, column]`, only its patches are filled. `patch` counts source pixels.
    Tensors on other devices, or with gradients, run in torch.
    """
    scale = target.shape[0] // source.shape[0]
    if not on_host(source.pixels):
        _interpolate_in_torch(source, target, mask, patch * scale)
        return
    if mask is None:
        mask = np.ones([-(-side // patch) for side in source.shape], bool)
    options = instruction_set(), thread_count(threads)
    if scale <= _LARGEST_FUSED_SCALE:
        job = _cpu.interpolating(source.native(), target.native(), patch, ~mask, *options)
    else:
        job = _cpu.resampling(_patch_resamplings(source, target, mask, patch), False, *options)
    finish(job, share=0)


def _patch_resamplings(
    source: Image, target: Image, mask: NDArray[np.bool_], patch: int
) -> list[NativeResampling]:
    scale = target.shape[0] // source.shape[0]
    (tops, down), (lefts, across) = (_cubic_taps(side, scale) for side in target.shape)
    resamplings = []
    for corner in np.argwhere(mask) * patch * scale:
        y, x = (slice(start, start + patch * scale) for start in corner)
        part, taps = (
            Image(target.pixels[y, x], target.bgr),
            ((tops[y], down[y]), (lefts[x], across[x])),
        )
        resamplings.append(NativeResampling.between(source, part, *taps))
    return resamplings


def _cubic_taps(count: int, scale: int) -> Taps:
    centres = (np.arange(count) + 0.5) / scale - 0.5
    first = np.floor(centres) - 1
    distances = np.abs(np.arange(4) + (first - centres)[:, None])
    near = np.polyval([_CUBIC + 2, -_CUBIC - 3, 0, 1], distances)
    far = _CUBIC * np.polyval([1, -5, 8, -4], distances)
    return first.astype(np.int32), np.where(distances <= 1, near, far).astype(np.float32)


def _interpolate_in_torch(
    source: Image, target: Image, mask: NDArray[np.bool_] | None, side: int
) -> None:
    torch, (height, width) = sys.modules["torch"], target.shape
    batch = unit_tensor(source).permute(2, 0, 1)[None]
    values = torch.nn.functional.interpolate(batch, (height, width), mode="bicubic")[0]
    values = (values if source.bgr == target.bgr else values.flip(0)).permute(1, 2, 0)
    if mask is not None:
        filled = torch.tensor(mask, device=values.device)
        filled = in_blocks(filled, side)[:height, :width]
        values = torch.where(filled[:, :, None], values, unit_tensor(target))
    store_unit_tensor(values, target)
