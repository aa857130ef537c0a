"""Tells from its pixels whether a picture is damaged, and whether it is drawn.

A tiny network looks at a few samples, so the time does not depend on the picture's size. It sees
their cosine transforms, in which a codec leaves gaps and noise leaves a floor.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import OneBranch
from armcuda.images.views import Image
from armcuda.models.catalogue import WEIGHTS
from armcuda.models.model import Model

JUDGE_FILE = WEIGHTS / "judge" / "model.safetensors"
SAMPLES, SAMPLE_SIDE = 24, 48
DETAILED_SHARE = 0.75  # of the squares looked at. The samples are every other one of those.
# Samples begin on JPEG's grid. WebP and H.264 transform blocks of half that side.
GRID, BLOCK = 8, 4
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
NEUTRAL = 0.5  # the network's vote on a flat colour, which shows nothing
# A verdict of yes needs a mean vote this far above neutral.
DAMAGED_MARGIN = 0.06  # a clean photograph has some noise, which is not worth cleaning
DRAWN_MARGIN = 0.002
FILM_MARGIN = 0.02  # for drawn, as a mistake costs a film far more time
# Samples of a thumbnail overlap, so its vote is less sure. `drawn` harms a photograph more than
# `restore` harms a drawing, so the margin grows by this for each standard error that is added.
THUMBNAIL_MARGIN = 0.05

Pixels = NDArray[np.uint8]


class Verdict(NamedTuple):
    damaged: bool  # by a lossy codec, noise or a printer's halftone
    drawn: bool  # a cartoon, comic or illustration. Photographs and screenshots are not.


def judge(pixels: Pixels) -> Verdict:
    """`pixels` is `(H, W, C)`: grey or RGB, and then perhaps alpha."""
    return judge_frames([pixels])


def judge_frames(frames: Iterable[Pixels], drawn_margin: float = DRAWN_MARGIN) -> Verdict:
    """One verdict for the frames of a film, or the pictures of a batch."""
    votes, areas = zip(*((_votes(each), each[:, :, 0].size) for each in frames), strict=True)
    damaged, drawn = (np.mean(votes, 0) - NEUTRAL).tolist()
    overlap = max(SAMPLES * SAMPLE_SIDE**2 / max(areas), 1)
    drawn_margin += THUMBNAIL_MARGIN * (overlap**0.5 - 1)
    return Verdict(damaged > DAMAGED_MARGIN, drawn > drawn_margin)


def take_samples(pixels: Pixels, count: int = SAMPLES) -> Pixels:
    """`(count, side, side, 3)`: squares in RGB, from the more detailed parts of the picture."""
    height, width, channels = pixels.shape
    across = int(np.ceil((2 * count / DETAILED_SHARE) ** 0.5))
    tops, lefts = (
        np.linspace(0, max(side - SAMPLE_SIDE, 0), across).astype(int) // GRID * GRID
        for side in (height, width)
    )
    squares = np.array(
        [
            pixels[top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE]
            for top in tops
            for left in lefts
        ]
    )
    if channels in (2, 4):  # laid on white, so that hidden colours count for nothing
        planes = np.moveaxis(squares, 3, 0).astype(np.uint16, order="C")
        ink = (255 - planes[:-1]) * planes[-1]
        squares = np.moveaxis((255 - (ink + 127) // 255).astype(np.uint8), 0, 3)
    lacking = [(0, SAMPLE_SIDE - side) for side in squares.shape[1:3]]
    squares = np.pad(squares, [(0, 0), *lacking, (0, 0)], "symmetric")
    green = squares[..., squares.shape[3] // 2].astype(np.int16)
    detail = np.abs(green[:, 1:, 1:] - green[:, :-1, :-1]).sum((1, 2))
    chosen = squares[np.argsort(-detail, kind="stable")[: 2 * count : 2]]
    return chosen if chosen.shape[3] == 3 else chosen.repeat(3, 3)


def spectra(samples: Pixels) -> NDArray[np.float32]:
    """A strip of the samples, with each block's coefficients in place of its pixels.

    They are on a signed logarithmic scale, as a codec's traces are faint beside an edge. The strip
    is transposed, as the engine is far faster on a wide image than on a tall one.
    """
    blocks = SAMPLE_SIDE // BLOCK
    by_block = samples.reshape(-1, BLOCK, blocks, 3 * BLOCK).swapaxes(1, 2)
    scaled = by_block.astype(np.float32, order="C").reshape(-1, blocks, 3 * BLOCK**2)
    coefficients = scaled @ _transform()
    colours = coefficients.reshape(len(samples), blocks**2, -1)[:, :, :3]
    colours -= colours.mean(1, keepdims=True)
    # In place, as fresh memory would take longer than the arithmetic.
    np.log1p(np.abs(coefficients, out=scaled), out=scaled)
    np.copysign(scaled, coefficients, out=scaled)
    scaled /= 2
    tall = scaled.reshape(by_block.shape).swapaxes(1, 2).reshape(-1, SAMPLE_SIDE, 3)
    return np.asarray(tall.swapaxes(0, 1))


@cache
def _transform() -> NDArray[np.float32]:
    """From a block's RGB levels to the orthonormal DCT of its luma and chroma."""
    waves = np.cos(np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) * np.pi / BLOCK)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(np.kron(waves, waves), _YCBCR).T.astype(np.float32, order="C")


def _votes(pixels: Pixels) -> NDArray[np.float64]:
    """Each pixel of the network's result holds a vote from 0 to 1 for each verdict."""
    strip = spectra(take_samples(pixels))
    votes = np.empty(strip.shape, np.float32)
    _engine().upscale(Image(strip), Image(votes), OneBranch(1))
    return np.array([votes[:, :, verdict].mean(dtype=np.float64) for verdict in range(2)])


@cache
def _engine() -> CpuEngine:
    return CpuEngine(Model.load(JUDGE_FILE), threads=1, precision="fp32")
