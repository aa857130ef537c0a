"""PSNR and SSIM of 8-bit pictures, as the super-resolution literature takes them."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from armcuda.data.reduction import Levels

EXACT_PSNR = 100.0  # stands for infinity, which neither a mean nor JSON can hold
_LUMA = np.array([65.481, 128.553, 24.966], np.float32) / 255
SSIM_WINDOW = 11
_BLOCK = 64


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


def luma(picture: Levels) -> NDArray[np.float32]:
    """Y of MATLAB's `rgb2ycbcr`, from 16 to 235, not rounded."""
    return np.asarray(picture.astype(np.float32) @ _LUMA + 16, np.float32)


def ssim(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Wang et al.'s index of two planes: an 11x11 Gaussian window, wherever it fits whole."""
    height, width = (side - SSIM_WINDOW + 1 for side in first.shape)
    total = 0.0
    for top in range(0, height, _BLOCK):
        rows = slice(top, top + _BLOCK + SSIM_WINDOW - 1)
        x, y = first[rows].astype(np.float64), second[rows].astype(np.float64)
        mean_x, mean_y, squares, product = _blur(np.stack([x, y, x * x + y * y, x * y]))
        crossed, squared = mean_x * mean_y, mean_x**2 + mean_y**2
        brightness = (2 * crossed + 2.55**2) / (squared + 2.55**2)
        structure = (2 * (product - crossed) + 7.65**2) / (squares - squared + 7.65**2)
        total += float((brightness * structure).sum())
    return float(total / (height * width))


def _blur(planes: NDArray[np.float64]) -> NDArray[np.float64]:
    # As products with a banded matrix, which are many times faster than eleven shifted sums.
    def band(size: int) -> NDArray[np.float64]:
        offsets = np.arange(size)[:, None] - np.arange(size - SSIM_WINDOW + 1) - SSIM_WINDOW // 2
        taps = np.exp(-(offsets**2) / (2 * 1.5**2)) * (abs(offsets) <= SSIM_WINDOW // 2)
        return np.asarray(taps / taps.sum(0))

    down = band(planes.shape[1]).T @ planes
    across = band(_BLOCK + SSIM_WINDOW - 1)
    starts = range(0, down.shape[2] - SSIM_WINDOW + 1, _BLOCK)
    blocks = (down[:, :, left : left + len(across)] for left in starts)
    return np.concatenate(
        [block @ across[: block.shape[2], : block.shape[2] - SSIM_WINDOW + 1] for block in blocks],
        2,
    )
