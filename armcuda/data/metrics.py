"""PSNR and SSIM of 8-bit pictures, as the super-resolution literature takes them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.data.reduction import Levels
from armcuda.images.views import Image
from armcuda.native import finish, instruction_set, thread_count

EXACT_PSNR = 100.0  # stands for infinity, which neither a mean nor JSON can hold
SSIM_WINDOW = 11


class Quality(NamedTuple):
    psnr: float
    psnr_y: float  # Y is that of MATLAB's `rgb2ycbcr`, from 16 to 235, not rounded
    ssim_y: float  # Wang et al.'s index, with an 11x11 Gaussian window wherever it fits whole


def shave(picture: Levels, border: int) -> Levels:
    return picture[border:-border, border:-border]


def detail(picture: Levels) -> float:
    """The mean step between pixels two apart, from a sample of about 16 by 16 places."""
    stride, plane = max(len(picture) // 16, 1), picture[:, :, picture.shape[2] // 2]
    here, beside = plane[:-2:stride, :-2:stride], plane[2::stride, 2::stride]
    return float(np.abs(here.astype(np.int16) - beside).sum()) / max(here.size, 1)


def decibels(mean_squared_error: float) -> float:
    """The PSNR of an error in squared 8-bit levels."""
    if mean_squared_error == 0:
        return EXACT_PSNR
    return min(10 * math.log10(255**2 / mean_squared_error), EXACT_PSNR)


def psnr(first: NDArray[np.generic], second: NDArray[np.generic]) -> float:
    errors = np.subtract(first, second, dtype=np.float32)
    return decibels(float(np.square(errors, out=errors).mean(dtype=np.float64)))


def compare(result: Levels, truth: Levels) -> Quality:
    """Of two RGB pictures, whose sides are at least `SSIM_WINDOW`."""
    result, truth = _packed(result), _packed(truth)  # held, as a native image is only an address
    images = Image(result).native(), Image(truth).native()
    bands = finish(_cpu.comparing(*images, instruction_set(), thread_count(None)), share=1)
    height, width = truth.shape[:2]
    windows = (height - SSIM_WINDOW + 1) * (width - SSIM_WINDOW + 1)
    error, luma_error, ssim = (bands.sum(0) / (truth.size, height * width, windows)).tolist()
    return Quality(decibels(error), decibels(luma_error), ssim)


def _packed(picture: Levels) -> Levels:
    return picture if picture[0].flags.c_contiguous else np.ascontiguousarray(picture)
