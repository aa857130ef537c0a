"""From Y, U and V to RGB and back, for the models that work in RGB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from armcuda.ffmpeg.formats import FULL, guessed_matrix
from armcuda.images.frames.planes import Plane, Resampling
from armcuda.images.size import Size

# The shares of red and of blue in luma, by ITU-T H.273's number for the matrix.
_BT601, _BT2020 = (0.299, 0.114), (0.2627, 0.0593)
_SHARES = {1: (0.2126, 0.0722), 4: (0.3, 0.11), 5: _BT601, 6: _BT601, 7: (0.212, 0.087)}
_SHARES |= {9: _BT2020, 10: _BT2020}

Matrix = NDArray[np.float64]  # 4x4, of an affine map


class ThroughRgb:
    """Video holds values beyond black, white and the purest colours, and RGB does not.

    What the way to RGB and back takes from the input is therefore interpolated, and added to the
    result. That also keeps flat areas exact, whatever the matrix really is.
    """

    def __init__(
        self,
        like: av.VideoFrame,
        depth: int,
        enlarged: Size,
        run: Callable[[list[Resampling]], None],
    ) -> None:
        size, self._run = Size(like.width, like.height), run
        kind = np.uint8 if depth == 8 else np.uint16
        self._small, self.large = (
            np.moveaxis(np.empty((3, height, width), kind), 0, 2)
            for width, height in (size, enlarged)
        )
        self._full_chroma = [Plane.empty(size, 16), Plane.empty(size, 16)]
        self._to_yuv = _yuv_from_rgb(like, depth, np.iinfo(kind).max)
        finer = 2.0 ** (depth - 16)
        self._to_rgb = np.linalg.inv(self._to_yuv) * [1, finer, finer, 1]

    def to_rgb(self, sources: Sequence[Plane]) -> NDArray[Any]:
        """Valid until the next call."""
        self._run(list(map(Resampling.between, sources[1:], self._full_chroma)))
        self._run(_mixed(self._to_rgb, [sources[0], *self._full_chroma], _planes(self._small)))
        return self._small

    def to_yuv(self, sources: Sequence[Plane], targets: Sequence[Plane]) -> None:
        """Once `large` holds the enlargement of what `to_rgb` made of these sources."""
        small, large = _planes(self._small), _planes(self.large)
        kept = [replace(plane, samples=np.empty_like(plane.samples)) for plane in sources]
        self._run(_mixed(self._to_yuv, small, kept) + _mixed(self._to_yuv, large, targets))
        self._run(
            [
                Resampling(target, [(source, 1), (part, -1)], adds_to_target=True)
                for source, part, target in zip(sources, kept, targets, strict=True)
            ]
        )


def _planes(rgb: NDArray[Any]) -> list[Plane]:
    return [Plane.of(rgb[:, :, channel]) for channel in range(3)]


def _mixed(matrix: Matrix, sources: Sequence[Plane], targets: Sequence[Plane]) -> list[Resampling]:
    return [
        Resampling(target, list(zip(sources, row[:3], strict=True)), row[3])
        for target, row in zip(targets, matrix[:3], strict=True)
    ]


def _yuv_from_rgb(frame: av.VideoFrame, depth: int, white: int) -> Matrix:
    guess = _SHARES[guessed_matrix(Size(frame.width, frame.height))]
    red, blue = _SHARES.get(frame.colorspace, guess)
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    unit = 2 ** (depth - 8)
    spans, black = unit * np.array([219, 224, 224]), 16 * unit
    if frame.color_range == FULL or "yuvj" in frame.format.name:
        spans, black = np.full(3, 2**depth - 1), 0
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rows * spans[:, None] / white, (black, 128 * unit, 128 * unit)
    return matrix
