"""Tells from its pixels whether a picture is damaged, and whether it is drawn.

A tiny network looks at a few samples, so the time does not depend on the picture's size.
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
SAMPLES, SAMPLE_SIDE = 16, 40
NEUTRAL = 0.5  # the network's vote on a flat colour, which shows nothing
# A verdict of yes needs a mean vote this far above neutral.
DAMAGED_MARGIN = 0.055  # a clean photograph has some noise, which is not worth cleaning
DRAWN_MARGIN = 0.002
DRAWN_FILM_MARGIN = 0.02  # a mistake costs a film far more time

Pixels = NDArray[np.uint8]


class Verdict(NamedTuple):
    damaged: bool  # by a lossy codec, noise or a printer's halftone
    drawn: bool  # a cartoon, comic or illustration. Photographs and screenshots are not.


def judge(pixels: Pixels) -> Verdict:
    """`pixels` is `(H, W, C)`: grey or RGB, and then perhaps alpha."""
    return _verdict(_votes(pixels), DRAWN_MARGIN)


def judge_frames(frames: Iterable[Pixels]) -> Verdict:
    """One verdict for one or more frames of a film."""
    return _verdict(np.mean([_votes(frame) for frame in frames], 0), DRAWN_FILM_MARGIN)


def sample_strip(pixels: Pixels, count: int = SAMPLES) -> Pixels:
    """Squares from the more detailed half of the picture, in RGB, one below another."""
    height, width, channels = pixels.shape
    across = int(np.ceil(2 * count**0.5))
    tops, lefts = (
        np.linspace(0, max(side - SAMPLE_SIDE, 0), across).astype(int) for side in (height, width)
    )
    squares = np.array(
        [
            pixels[top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE]
            for top in tops
            for left in lefts
        ]
    )
    if channels in (2, 4):  # laid on white, so that hidden colours count for nothing
        ink = (255 - squares[..., :-1]).astype(np.uint16) * squares[..., -1:]
        squares = (255 - (ink + 127) // 255).astype(np.uint8)
    lacking = [(0, SAMPLE_SIDE - side) for side in squares.shape[1:3]]
    squares = np.pad(squares, [(0, 0), *lacking, (0, 0)], "symmetric")
    green = squares[..., squares.shape[3] // 2].astype(np.int16)
    detail = np.abs(green[:, 1:, 1:] - green[:, :-1, :-1]).sum((1, 2))
    chosen = squares[np.argsort(-detail, kind="stable")[: 2 * count : 2]]
    strip = chosen.reshape(-1, SAMPLE_SIDE, chosen.shape[3])
    return strip if strip.shape[2] == 3 else strip.repeat(3, 2)


def _verdict(votes: NDArray[np.float64], drawn_margin: float) -> Verdict:
    damaged, drawn = (votes - NEUTRAL).tolist()
    return Verdict(damaged > DAMAGED_MARGIN, drawn > drawn_margin)


def _votes(pixels: Pixels) -> NDArray[np.float64]:
    """Each pixel of the network's result holds a vote from 0 to 1 for each verdict."""
    strip = sample_strip(pixels)
    votes = np.empty(strip.shape, np.float32)
    _engine().upscale(Image(strip), Image(votes), OneBranch(1))
    return np.array([votes[:, :, verdict].mean(dtype=np.float64) for verdict in range(2)])


@cache
def _engine() -> CpuEngine:
    return CpuEngine(Model.load(JUDGE_FILE), threads=1, precision="fp32")
