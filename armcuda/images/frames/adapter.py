"""Takes an `av.VideoFrame` through a chain, and gives one of the same format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import av
from av.video.frame import PictureType
from numpy.typing import NDArray

from armcuda.chain import Chain
from armcuda.ffmpeg.filtering import Filters
from armcuda.images.frames.colour import ThroughRgb
from armcuda.images.frames.layouts import Layout, working_format
from armcuda.images.frames.planes import Filter, Plane, run_filters
from armcuda.images.views import Size
from armcuda.runner import Painter


class FrameEnlarger:
    """For frames of the size, format and colour of `like`, one at a time."""

    def __init__(self, like: av.VideoFrame, chain: Chain) -> None:
        self._format, self._working_format = like.format.name, working_format(like)
        like, sizing = self._readable(like), chain.sizing
        self._chain = chain
        self._unreduced = replace(chain, sizing=replace(sizing, result=sizing.enlarged))
        self._run = partial(run_filters, wrap=chain.wrap, threads=chain.placement.thread_count)
        self._blanks = _blank_frames(like, sizing.result)
        self._layout = layout = Layout.of(like)
        # Engines read and write samples that use all of their bits, so luma may pass through these.
        self._small = Plane.empty(sizing.source, layout.depth)
        self._large = Plane.empty(sizing.enlarged, layout.depth)
        self._colours = None
        if layout.has_chroma and any(runner.model.graph.channels > 1 for runner in chain.runners):
            self._colours = ThroughRgb(like, layout.depth, sizing.enlarged, self._run)

    def enlarge(self, frame: av.VideoFrame, painters: Sequence[Painter]) -> av.VideoFrame:
        source, layout = self._readable(frame), self._layout
        result: av.VideoFrame = next(self._blanks.push(source))
        if layout.is_rgb:
            self._chain.enlarge(layout.pixels(source), painters, layout.pixels(result))
        else:
            self._enlarge_planes(layout.planes(source), layout.planes(result), painters)
        if self._format != self._working_format:
            result = result.reformat(format=self._format)
        result.time_base = frame.time_base or Fraction(0)  # which reads as None
        result.pict_type = PictureType.NONE  # an encoder would take it for an order
        return result

    def pixels_of(self, frame: av.VideoFrame) -> NDArray[Any]:
        """What the network gets."""
        source, layout = self._readable(frame), self._layout
        return (
            layout.pixels(source) if layout.is_rgb else self._network_input(layout.planes(source))
        )

    def _readable(self, frame: av.VideoFrame) -> av.VideoFrame:
        is_readable = self._format == self._working_format
        return frame if is_readable else frame.reformat(format=self._working_format)

    def _network_input(self, sources: list[Plane]) -> NDArray[Any]:
        if self._colours:
            return self._colours.to_rgb(sources[:3])
        if sources[0].depth + sources[0].shift == self._small.depth:
            return sources[0].samples
        self._run([Filter.between(sources[0], self._small)])
        return self._small.samples

    def _enlarge_planes(
        self, sources: list[Plane], targets: list[Plane], painters: Sequence[Painter]
    ) -> None:
        def enlarge_into(out: NDArray[Any]) -> None:
            self._unreduced.enlarge(self._network_input(sources), painters, out)

        def enlarge_colour(colours: ThroughRgb) -> None:
            enlarge_into(colours.large)
            colours.to_yuv(sources[:3], targets[:3])

        def enlarge_luma() -> None:
            if sizing.result == sizing.enlarged and targets[0].depth == self._large.depth:
                enlarge_into(targets[0].samples)
            else:
                enlarge_into(self._large.samples)
                self._run([Filter.between(self._large, targets[0])])

        sizing = self._chain.sizing
        if sizing.scales and not self._chain.runners:  # "nearest"
            sources = [plane.repeated(math.prod(sizing.scales)) for plane in sources]
        filters = list(map(Filter.between, sources, targets))
        # Planning a frame keeps one thread busy, and the others filter the remaining planes.
        if self._colours:
            self._run(filters[3:], partial(enlarge_colour, self._colours))
        elif self._chain.runners:
            self._run(filters[1:], enlarge_luma)
        else:
            self._run(filters)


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
