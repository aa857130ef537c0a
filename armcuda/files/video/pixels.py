"""How a video's frames are laid out and what their samples mean, and conversions between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import numpy as np

from armcuda.ffmpeg import Frame
from armcuda.ffmpeg.compat import chroma_siting
from armcuda.ffmpeg.formats import (
    BT709,
    FULL,
    LIMITED,
    RESERVED,
    RGB_MATRIX,
    UNSPECIFIED,
    Sampling,
    guessed_matrix,
)
from armcuda.images.frames.layouts import samples
from armcuda.images.size import Size

_MATRICES_THAT_SWSCALE_KNOWS = (1, 4, 5, 6, 7, 9)
_TRANSFERS_THAT_SWSCALE_REFUSES = (9, 10)  # the logarithmic ones


@dataclass(frozen=True)
class FrameFormat:
    size: Size
    aspect: Fraction  # of a pixel
    pixel_format: str
    sampling: Sampling
    matrix: int
    range: int
    primaries: int
    transfer: int
    siting: str  # where chroma samples lie among the luma's, by FFmpeg's name

    @staticmethod
    def of(frame: Frame, aspect: Fraction) -> FrameFormat:
        """In a plain pixel format. What has no tag is read as players read it."""
        sampling, size = Sampling.of(frame.format), Size(frame.width, frame.height)
        is_grey = sampling.chroma == "grey"
        is_full = frame.color_range == FULL or (is_grey and frame.color_range != LIMITED)
        has_matrix = frame.colorspace not in (RGB_MATRIX, UNSPECIFIED, RESERVED)
        siting = "left" if sampling.chroma == "444" else chroma_siting(frame)
        described = FrameFormat(
            size=size,
            aspect=aspect,
            pixel_format=sampling.plain_format,
            sampling=sampling,
            matrix=frame.colorspace if has_matrix else guessed_matrix(size),
            range=FULL if is_full else LIMITED,
            primaries=_tag(frame.color_primaries),
            transfer=_tag(frame.color_trc),
            siting=siting,
        )
        is_rgb = sampling.chroma == "rgb"
        return replace(described, matrix=RGB_MATRIX, range=FULL) if is_rgb else described

    def stored_as(self, pixel_format: str) -> FrameFormat:
        """RGB that becomes YUV becomes BT.709."""
        sampling = Sampling.of(av.VideoFormat(pixel_format))
        stored = replace(self, pixel_format=pixel_format, sampling=sampling)
        if sampling.chroma == "rgb":
            return replace(stored, matrix=RGB_MATRIX, range=FULL)
        if self.sampling.chroma == "rgb":
            return replace(stored, matrix=BT709, range=LIMITED, siting="left")
        return stored

    @property
    def working_matrix(self) -> int:
        """A matrix that swscale refuses is handled as BT.709, which keeps the samples."""
        return self.matrix if self.matrix in (RGB_MATRIX, *_MATRICES_THAT_SWSCALE_KNOWS) else BT709

    def tag_for_work(self, frame: Frame) -> None:
        frame.colorspace, frame.color_range = self.working_matrix, self.range
        frame.color_primaries = self.primaries
        is_refused = self.transfer in _TRANSFERS_THAT_SWSCALE_REFUSES
        frame.color_trc = UNSPECIFIED if is_refused else self.transfer

    def tag(self, described: Any) -> None:
        """Takes a frame or an encoder."""
        described.colorspace, described.color_range = self.matrix, self.range
        described.color_primaries, described.color_trc = self.primaries, self.transfer


def _tag(number: int) -> int:
    return UNSPECIFIED if number in (0, RESERVED) else number


def conversion(old: FrameFormat, new: FrameFormat) -> str:
    """The filters that resize and convert. Within YUV, nothing beyond black or white is clipped."""
    # swscale takes grey for full range whatever its tag, so call both sides full to keep levels.
    is_grey = old.sampling.chroma == "grey" and new.sampling.chroma != "rgb"
    ranges = (FULL, FULL) if is_grey else (old.range, new.range)
    # Without exact rounding, a change of matrix darkens by half a level.
    exact = "+accurate_rnd+full_chroma_int" * (old.working_matrix != new.working_matrix)
    return (
        f"scale={new.size[0]}:{new.size[1]}:flags=lanczos{exact}"
        f":in_range={ranges[0]}:out_range={ranges[1]}:out_color_matrix={new.working_matrix}"
        f":in_chroma_loc={old.siting}:out_chroma_loc={new.siting},format={new.pixel_format}"
    )


def padded(frame: Frame, size: Size, depth: int) -> Frame:
    """A planar frame with its last column and row repeated up to `size`."""
    result = av.VideoFrame(*size, frame.format.name)
    for old, new in zip(frame.planes, result.planes, strict=True):
        added = (0, new.height - old.height), (0, new.width - old.width), (0, 0)
        samples(new, depth)[:] = np.pad(samples(old, depth), added, "edge")
    result.pts, result.duration = frame.pts, frame.duration
    return result
