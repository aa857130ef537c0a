"""Single frames of a film, found by seeking, and their look on a screen."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.ffmpeg import Frame
from armcuda.ffmpeg.filtering import Filters
from armcuda.files.pictures import profiles
from armcuda.files.pictures.picture import Metadata, Page
from armcuda.files.pictures.still import to_bytes
from armcuda.files.video.damage import Damage
from armcuda.files.video.frames import Frames, pipeline_for
from armcuda.files.video.pixels import conversion
from armcuda.files.video.source import Film, described, explaining_read_errors
from armcuda.files.video.survey import Survey, survey
from armcuda.files.video.timeline import Window
from armcuda.images.size import Size
from armcuda.pipeline import Pipeline
from armcuda.upscaler import Upscaler


class Stills:
    """It reads only the frames that it needs, passes over damage, and is safe among threads."""

    def __init__(self, path: Path, fields: str = "auto", max_pixels: int | None = None) -> None:
        with described(Film(path, max_pixels)) as (_, source, first):
            damage, found = Damage(source, salvage=True), Survey(source.rate, source.seconds or 0)
            if source.is_length_estimated or not source.seconds:
                found = survey(source, Window(), damage)
            self._source = replace(source, seconds=found.seconds)
            self._frames = Frames(self._source, first, found, Window(), damage, fields)
        self._format = stored = self._frames.format
        self.seconds, self.rate = float(found.seconds), self._frames.rate
        self.size, self.aspect = stored.size, stored.aspect
        self.orientation, self.on_its_side = source.orientation, source.on_its_side
        colour = Metadata(cicp=(stored.primaries, stored.transfer))
        self._page = Page(self.size, 3, stored.sampling.alpha, 8, colour, self.orientation)

    def pipeline(self, upscaler: Upscaler) -> Pipeline:
        """The one that enlarging the film uses."""
        return pipeline_for(self._source, self._format, upscaler)

    def frame_at(self, seconds: float) -> Frame:
        """The frame that shows then, as the network gets it."""
        with explaining_read_errors():
            return self._frames.at(Fraction(seconds))

    def samples(self, count: int) -> list[Frame]:
        with explaining_read_errors():
            return self._frames.samples(count)

    def to_rgb(self, frame: Frame, upright: bool = True) -> NDArray[np.uint8]:
        """Bytes for an sRGB screen, of one of its frames or of an enlargement or a crop of one."""
        page, old = self._page, replace(self._format, size=Size(frame.width, frame.height))
        profile = profiles.profile_of(page)
        rgb = old.sampling._replace(chroma="rgb", depth=16 if profile else 8)
        old.tag_for_work(frame)
        filters = Filters(frame, conversion(old, old.stored_as(rgb.plain_format)))
        pixels = next(filters.apply([frame])).to_ndarray()
        pixels = to_bytes(profiles.to_srgb(pixels, page, profile) if profile else pixels)
        return self.upright(pixels) if upright else pixels

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """An `(H, W, ...)` array, turned and mirrored as a player shows the film."""
        return self._page.upright(pixels)
