"""Gives the networks the planes of an `av.VideoFrame`, and makes a frame of the same format."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from typing import Any

import av
from av.video.frame import PictureType
from numpy.typing import NDArray

from armcuda.ffmpeg.filtering import Filters
from armcuda.images.frames.colour import ThroughRgb
from armcuda.images.frames.layouts import Layout, working_format
from armcuda.images.frames.planes import Plane, Resampling, resample, resampling
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.images.views import Part, refuse_out


class FrameAdapter:
    """For frames of the size, format and colour of `like`, one at a time."""

    def __init__(
        self, like: av.VideoFrame, sizing: Sizing, channels: int, wrap: bool, threads: int
    ) -> None:
        """`channels` is the most that any of the networks takes, or 0 if there is none."""
        self._format, self._working_format = like.format.name, working_format(like)
        like = self._readable(like)
        self._sizing, self._channels = sizing, channels
        self._run = partial(resample, wrap=wrap, threads=threads)
        self._run_alongside = partial(resampling, wrap=wrap, threads=threads)
        self._blanks = _blank_frames(like, sizing.result)
        self._layout = layout = Layout.of(like)
        # Engines read and write samples that use all of their bits, so luma may pass through these.
        self._small = Plane.empty(sizing.source, layout.depth)
        self._large = Plane.empty(sizing.enlarged, layout.depth)
        self._colours = None
        if layout.has_chroma and channels > 1:
            self._colours = ThroughRgb(like, layout.depth, sizing.enlarged, self._run)

    def first_part(self, frame: av.VideoFrame) -> Part:
        source, layout = self._readable(frame), self._layout
        if layout.is_rgb:
            return Part(layout.pixels(source), self._sizing.result)
        return Part(self._network_input(layout.planes(source)), self._sizing.enlarged)

    @contextmanager
    def split(self, frame: av.VideoFrame, out: None) -> Iterator[list[Part]]:
        refuse_out(out, "a frame")
        source, layout, sizing = self._readable(frame), self._layout, self._sizing
        result: av.VideoFrame = next(self._blanks.push(source))
        if layout.is_rgb:
            yield [Part(layout.pixels(source), sizing.result, layout.pixels(result))]
        else:
            yield from self._split_planes(layout.planes(source), layout.planes(result))
        if self._format != self._working_format:
            result = result.reformat(format=self._format)
        result.time_base = frame.time_base or Fraction(0)  # which reads as None
        result.pict_type = PictureType.NONE  # an encoder would take it for an order
        self._result: av.VideoFrame | None = result

    def join(self, enlarged: Sequence[NDArray[Any]]) -> av.VideoFrame | None:
        result, self._result = self._result, None
        return result

    def _split_planes(self, sources: list[Plane], targets: list[Plane]) -> Iterator[list[Part]]:
        """The planes that no network makes are resized meanwhile, as planning takes one thread."""
        sizing, colours = self._sizing, self._colours
        if sizing.scales and not self._channels:  # "nearest"
            sources = [plane.repeated(math.prod(sizing.scales)) for plane in sources]
        by_network = 3 if colours else min(self._channels, 1)
        with self._run_alongside(list(map(Resampling.between, sources, targets))[by_network:]):
            if not by_network:
                yield []
            elif colours:
                yield [Part(self._network_input(sources), sizing.enlarged, colours.large)]
                colours.to_yuv(sources[:3], targets[:3])
            elif sizing.result == sizing.enlarged and targets[0].depth == self._large.depth:
                yield [Part(self._network_input(sources), sizing.enlarged, targets[0].samples)]
            else:
                yield [Part(self._network_input(sources), sizing.enlarged, self._large.samples)]
                self._run([Resampling.between(self._large, targets[0])])

    def _readable(self, frame: av.VideoFrame) -> av.VideoFrame:
        is_readable = self._format == self._working_format
        return frame if is_readable else frame.reformat(format=self._working_format)

    def _network_input(self, sources: list[Plane]) -> NDArray[Any]:
        if self._colours:
            return self._colours.to_rgb(sources[:3])
        if sources[0].depth + sources[0].shift == self._small.depth:
            return sources[0].samples
        self._run([Resampling.between(sources[0], self._small)])
        return self._small.samples


def _blank_frames(like: av.VideoFrame, size: Size) -> Filters:
    """Gives a frame of `size` for each that goes in, with all of its times, tags and side data.

    PyAV cannot set them all, the chroma's siting for one. Filters also lend their frames from a
    pool, and fresh pages would cost more than the chroma does.
    """
    width, height = size
    padding = f"pad={width + -width % 4}:{height + -height % 4}"  # it keeps to whole chroma samples
    crops = "crop=1:1:0:0:exact=1", f"crop={width}:{height}:0:0:exact=1"
    # The last filter does nothing, except after rgba64, which is padded in another format.
    return Filters(like, crops[0], padding, crops[1], f"format={like.format.name}")
