"""Where the samples of an `av.VideoFrame` lie, in memory and in the picture."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from armcuda.ffmpeg.compat import chroma_siting
from armcuda.ffmpeg.formats import Sampling
from armcuda.images.frames.planes import Axis, Plane

_PLANAR = re.compile(r"(gray|yuv[aj]?4\d\dp)(\d+le)?")
_SHARED_CHROMA = re.compile(r"nv(12|21|16|24|42)|p[024]1[026]le")
_V_BEFORE_U = ("nv21", "nv42")
# Where chroma lies among the pixels that share it, down and across: 0 on the first, 1 on the last.
_SITINGS = {
    "left": (0.5, 0),
    "center": (0.5, 0.5),
    "topleft": (0, 0),
    "top": (0, 0.5),
    "bottomleft": (1, 0),
    "bottom": (1, 0.5),
}


def working_format(frame: av.VideoFrame) -> str:
    """The frame's own pixel format, or one that holds the same samples in a way that we read."""
    own, name = frame.format, frame.format.name
    if _PLANAR.fullmatch(name) or _SHARED_CHROMA.fullmatch(name):
        return name
    is_odd = own.has_palette or own.is_bayer or own.is_bit_stream or not own.components
    if is_odd or re.search(r"f16|f32|xyz|32[lb]e", name):
        raise ValueError(
            f"a frame in {name} cannot be enlarged as it is: "
            'convert it first, for example with frame.reformat(format="yuv444p16le")'
        )
    return Sampling.of(own).plain_format


@dataclass(frozen=True)
class Layout:
    """Of a working format."""

    name: str
    is_rgb: bool
    channels: int
    depth: int
    chroma_steps: tuple[int, int]  # down and across
    siting: tuple[float, float]

    @staticmethod
    def of(frame: av.VideoFrame) -> Layout:
        own, parts = frame.format, frame.format.components
        steps = 16 // own.chroma_height(16), 16 // own.chroma_width(16)
        siting = _SITINGS[chroma_siting(frame)]
        return Layout(own.name, own.is_rgb, len(parts), parts[0].bits, steps, siting)

    @property
    def has_chroma(self) -> bool:
        return not self.is_rgb and self.channels > 1

    def pixels(self, frame: av.VideoFrame) -> NDArray[Any]:
        """A view of an RGB frame."""
        return samples(frame.planes[0], self.depth, self.channels)

    def planes(self, frame: av.VideoFrame) -> list[Plane]:
        """Views of Y, then of U and V, then of alpha, as far as it has them."""
        stored, shift = frame.planes, 0
        if len(stored) == 2:
            both = np.moveaxis(samples(stored[1], self.depth, 2), 2, 0)
            order = -1 if self.name in _V_BEFORE_U else 1
            views, shift = (
                [samples(stored[0], self.depth)[:, :, 0], *both[::order]],
                -self.depth % 8,
            )
        else:
            views = [samples(plane, self.depth)[:, :, 0] for plane in stored]
        whole = [Axis(frame.height), Axis(frame.width)]
        chroma = [
            Axis(axis.pixels, step, place * (step - 1))
            for axis, step, place in zip(whole, self.chroma_steps, self.siting, strict=True)
        ]
        return [
            Plane(view, rows, columns, self.depth, shift)
            for view, (rows, columns) in zip(views, (whole, chroma, chroma, whole), strict=False)
        ]


def samples(plane: Any, depth: int, channels: int = 1) -> NDArray[Any]:
    """A view of one of a frame's planes, as `(H, W, C)`. Its rows may run from the bottom up."""
    kind, stride = np.dtype(np.uint8 if depth == 8 else np.uint16), plane.line_size
    first = max(-stride, 0) * (plane.height - 1)
    strides = stride, channels * kind.itemsize, kind.itemsize
    return np.ndarray((plane.height, plane.width, channels), kind, plane, first, strides)
