"""Single frames of a film, found by seeking: to show them, and to choose its model."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.content import JUDGED_IMAGES, is_cartoon
from armcuda.ffmpeg import Frame
from armcuda.ffmpeg.filtering import Filters
from armcuda.files.pictures.picture import Metadata, Page
from armcuda.files.video.damage import Damage
from armcuda.files.video.frames import Frames
from armcuda.files.video.pixels import FrameFormat, conversion
from armcuda.files.video.source import Film, Source, described, explaining_read_errors
from armcuda.files.video.survey import Survey, survey
from armcuda.files.video.timeline import Window
from armcuda.images.size import Size
from armcuda.models.defaults import Content
from armcuda.pipeline import Pipeline
from armcuda.upscaler import Upscaler

_HIGHEST_RATE = 240
_HDR_TRANSFERS = (16, 18)  # PQ and HLG


class Stills:
    """It reads only the frames that it needs, passes over damage, and is safe among threads."""

    def __init__(self, path: Path, fields: str = "auto", max_pixels: int | None = None) -> None:
        with described(Film(path, max_pixels)) as (_, source, first):
            damage, found = Damage(source, salvage=True), Survey(source.rate)
            if source.rate > _HIGHEST_RATE:  # it is only the clock of a variable rate
                found = survey(source, Window(), damage)
                source = replace(source, rate=found.rate)
            self._frames = frames = Frames(source, first, found, Window(), damage, fields)
            self.seconds, self.rate = frames.seconds, frames.rate
        self._source, self._format = source, frames.format
        self.size, self.aspect = frames.format.size, frames.format.aspect
        self.orientation, self.on_its_side = source.orientation, source.on_its_side
        colour = Metadata(cicp=(frames.format.primaries, frames.format.transfer))
        self._page = Page(self.size, 3, frames.format.sampling.alpha, 8, colour, self.orientation)

    def pipeline(self, upscaler: Upscaler) -> Pipeline:
        """The one that enlarging the film uses."""
        content = self._judged if upscaler.chooses_model else None
        return pipeline_for(self._source, self._format, upscaler, content)

    def frame_at(self, seconds: float) -> Frame:
        """The frame that shows then, as the network gets it."""
        with explaining_read_errors():
            return self._frames.at(Fraction(seconds))

    def to_rgb(self, frame: Frame, upright: bool = True) -> NDArray[np.uint8]:
        """Bytes for an sRGB screen, of one of its frames or of an enlargement or a crop of one."""
        from armcuda.files.pictures import profiles, still  # which load libvips

        profile = profiles.profile_of(self._page)
        pixels = _as_rgb(frame, self._format, 16 if profile else 8)
        pixels = still.to_bytes(
            profiles.to_srgb(pixels, self._page, profile) if profile else pixels
        )
        return self.upright(pixels) if upright else pixels

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """An `(H, W, ...)` array, turned and mirrored as a player shows the film."""
        return self._page.upright(pixels)

    @cached_property
    def _judged(self) -> Content | None:
        with explaining_read_errors():
            return judged_content(self._frames)


def judged_content(frames: Frames) -> Content | None:
    """None unless it looks like a cartoon. The judge has not learned from HDR."""
    stored = frames.unfiltered
    if stored.transfer in _HDR_TRANSFERS:
        return None
    shown = (_as_rgb(frame, stored, 8) for frame in frames.samples(JUDGED_IMAGES))
    return Content.CARTOON if is_cartoon(shown) else None


def pipeline_for(
    source: Source, stored: FrameFormat, upscaler: Upscaler, content: Content | None = None
) -> Pipeline:
    declared = Content.LOSSY_MOTION if stored.sampling.chroma == "rgb" else Content.YUV_VIDEO
    return upscaler.pipeline(stored.size, content or declared, stored.aspect, 2, source.on_its_side)


def _as_rgb(frame: Frame, stored: FrameFormat, depth: int) -> NDArray[Any]:
    old = replace(stored, size=Size(frame.width, frame.height))
    new = old.stored_as(old.sampling._replace(chroma="rgb", depth=depth).plain_format)
    old.tag_for_work(frame)
    pixels: NDArray[Any] = next(Filters(frame, conversion(old, new)).apply([frame])).to_ndarray()
    return pixels
