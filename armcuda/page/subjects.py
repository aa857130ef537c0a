"""A picture or one frame of a film, and rectangles of its enlargements as a screen shows them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from armcuda.files import formats
from armcuda.images.lanczos import LOBES
from armcuda.images.size import Size
from armcuda.images.tiles import Rectangle
from armcuda.images.views import Image
from armcuda.pipeline import Pipeline
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan, Scores
from armcuda.upscaler import Upscaler

Bytes = NDArray[np.uint8]  # sRGB, with alpha if the file has it


@dataclass(frozen=True, eq=False)
class Subject:
    pixels: NDArray[Any]  # upright; a picture's are in its own colour space and depth
    shown: Callable[[NDArray[Any]], Bytes]  # for any part or enlargement of them
    pipeline: Callable[[Upscaler], Pipeline]  # as the command would choose it
    frames: int
    rate: Fraction | None = None  # of a film
    _scores: dict[object, Scores] = field(default_factory=dict)

    @property
    def size(self) -> Size:
        return Size.of_shape(self.pixels.shape)

    @cached_property
    def original(self) -> Bytes:
        return self.shown(self.pixels)

    def plan(self, pipeline: Pipeline, dial: Dial) -> Plan:
        """Keeps the edge scores, which take half a second on a large picture with alpha."""
        if not pipeline.runners:
            return pipeline.plan(self.pixels, dial)
        runner, image = pipeline.runners[0], Image(self.pixels)
        planner = runner.planner
        kind = planner.patch, planner.tables.operator, runner.model.reach
        if planner.needs_scores(dial) and kind not in self._scores:
            self._scores[kind] = planner.scores(runner.routed_part(image))
        branches = planner.branches(dial, image, self._scores.get(kind))
        return Plan(branches.astype(np.int64), planner.patch, planner.cost(branches, image.shape))

    def lanczos(self, size: Size, box: Rectangle, reduction: int = 1) -> Bytes:
        """A box of the original as it is at `size`, made smaller again by `reduction`."""
        check_box(box, size)
        width, height = (-(-side // reduction) for side in box.size)
        window = box * np.tile(self.size, 2) / np.tile(size, 2)
        reach = math.ceil(LOBES * max(*(window[2:] - window[:2]) / (width, height), 1)) + 1
        left, top, right, bottom = (window.astype(int) + reach * np.array([-1, -1, 1, 1])).clip(0)
        part = PIL.Image.fromarray(self.original[top:bottom, left:right])
        within = tuple(window - (left, top, left, top))
        return np.asarray(
            part.resize((width, height), PIL.Image.Resampling.LANCZOS, within, reducing_gap=3)
        )


def check_box(box: Rectangle, size: Size) -> None:
    if not (0 <= box.left < box.right <= size.width and 0 <= box.top < box.bottom <= size.height):
        raise ValueError(f"{box.size}+{box.left}+{box.top} does not lie within {size}")


def open_subjects(path: Path) -> Callable[[float], Subject]:
    """The file's subject at any time in seconds. Of a picture it is always the first frame."""
    return _film(path) if formats.identify(path) == formats.VIDEO else _picture(path)


def _picture(path: Path) -> Callable[[float], Subject]:
    from armcuda.files.pictures.still import read_still

    still = read_still(path)

    def pipeline(upscaler: Upscaler) -> Pipeline:
        return upscaler.pipeline(subject.size, still.content, still.page.aspect)

    subject = Subject(still.pixels, still.shown, pipeline, still.frames)
    return lambda _seconds: subject


def _film(path: Path) -> Callable[[float], Subject]:
    """A frame is previewed in RGB and upright, as only such an array can be enlarged in part."""
    from armcuda.files.video.stills import Stills

    film = Stills(path)

    def pipeline(upscaler: Upscaler) -> Pipeline:
        stored = film.pipeline(upscaler)
        source, result = Size(*stored.sizing.source.shape), Size(*stored.sizing.result.shape)
        turned = replace(stored, sizing=replace(stored.sizing, source=source, result=result))
        return turned if film.on_its_side else stored

    facts = pipeline, max(round(film.seconds * film.rate), 1), film.rate
    return lambda seconds: Subject(film.to_rgb(film.frame_at(seconds)), np.asarray, *facts)
