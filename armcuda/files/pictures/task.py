"""One picture file, from its header to its result."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO

import pyvips

from armcuda import progress
from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.overlap import ahead, interruptibly
from armcuda.files.pictures import png
from armcuda.files.pictures.capabilities import CAPABILITIES, GRADED, ON_OR_OFF, OPAQUE, obstacle
from armcuda.files.pictures.conversion import Conversion
from armcuda.files.pictures.picture import (
    CMYK,
    LOSSLESS,
    Encoding,
    Metadata,
    Page,
    Picture,
    Raster,
    Source,
)
from armcuda.files.pictures.reading import SALVAGEABLE, Damaged, cause_of, content_of, read_picture
from armcuda.files.settings import Settings
from armcuda.images.channels import Channels
from armcuda.images.size import Size
from armcuda.models.defaults import Content
from armcuda.native import default_threads
from armcuda.pipeline import Pipeline
from armcuda.regions import BAND_BYTES

_STREAMED = ("png", "jpeg", "tiff")  # the other encoders need a whole frame
_NETWORK_SHARE = 0.6  # of a single picture's progress; the rest is the encoder's
_Stage = Generator[Raster, None, None]
_WRITERS = {"bmp": "bitmaps:write_bmp", "tiff": "tiff_writing:write"}


class PictureTask:
    remark = ""
    frames: int | None

    def __init__(self, source: Source, found: str, wanted: str, settings: Settings) -> None:
        self._found, self._wanted, self._settings = found, wanted, settings
        with self._explained():
            self._open(source)

    def _open(self, source: Source) -> None:
        found, wanted, settings = self._found, self._wanted, self._settings
        if settings.salvage:
            from armcuda.files.pictures import salvage

            picture = salvage.read(source, found, self._refuse_too_many_pixels)
        else:
            picture = read_picture(source, found)
            self._refuse_too_many_pixels(picture.pages)
        if picture.animation and picture.animation.has_poster and wanted != "png":
            whole, animation = picture.frames, replace(picture.animation, has_poster=False)
            picture = Picture(picture.pages[1:], lambda: islice(whole(), 1, None), False, animation)
        self._picture, self.frames = picture, len(picture.pages)
        stays_lossless = found == wanted == "webp" and not picture.lossy
        quality = settings.quality or (LOSSLESS if stays_lossless else None)
        self._encoding = Encoding(quality, settings.threads or default_threads())
        distinct = picture.pages[:1] if picture.animation else picture.pages
        self._refuse_what_cannot_be_held(distinct)
        content = content_of(picture) if settings.upscaler.chooses_model else Content.UNJUDGED
        measures, largest = bool(distinct[0].metadata.calibration), 0
        self._plans: list[tuple[Pipeline, Conversion]] = []
        for page in distinct:
            pipeline = self._pipeline(page, content)
            conversion = Conversion(page, pipeline.sizing.result, found, wanted, settings, measures)
            largest = max(largest, replace(page, size=pipeline.sizing.enlarged).most_bytes)
            self._plans.append((pipeline, conversion))
        lost = (note for _, conversion in self._plans for note in conversion.notes)
        self.notes = list(dict.fromkeys([*picture.notes, *lost]))
        self._plans *= len(picture.pages) // len(distinct)
        self.pipeline, first = self._plans[0]
        self.sizing, self._in_bands = self.pipeline.sizing, self._can_stream(first.result)
        largest = min(largest, 3 * BAND_BYTES) if self._in_bands else largest
        self.memory: int | None = (largest + distinct[0].most_bytes) * min(len(picture.pages), 4)

    def prepared(self, target: Path, key: str, enlarger: Enlarger) -> nullcontext[bool]:
        return nullcontext(True)

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None:
        """An open file gets the whole result or nothing, and need not seek."""
        with (
            self._explained(),
            target.open("wb") if isinstance(target, Path) else io.BytesIO() as file,
        ):
            interruptibly(self._write, file, enlarger)
            if isinstance(file, io.BytesIO) and not isinstance(target, Path):
                target.write(file.getvalue())

    def _write(self, file: BinaryIO, enlarger: Enlarger) -> None:
        write = resolve_name(f"{__package__}.{_WRITERS.get(self._wanted, self._wanted + ':write')}")
        pages, animation = [each.result for _, each in self._plans], self._picture.animation
        result = Picture(pages, lambda: frames, False, animation, self.notes)
        with ExitStack() as stages:
            if self._in_bands:
                bands = enlarger.bands(self.pipeline, *self._upright())
                result = replace(result, bands=stages.enter_context(ahead(bands, depth=1)))
            elif self.frames == 1:
                with progress.part(0, _NETWORK_SHARE):
                    frames = iter(list(self._enlarged(self._upright(), enlarger)))
                stages.enter_context(progress.part(_NETWORK_SHARE, 1))
            else:
                upright = stages.enter_context(ahead(self._upright()))
                frames = stages.enter_context(ahead(self._enlarged(upright, enlarger)))
            try:
                write(result, file, self._encoding)
            except (pyvips.Error, OSError, RuntimeError) as error:
                if isinstance(error, OSError) and error.errno:
                    raise
                raise RuntimeError(f"cannot make its result: {cause_of(error)}") from error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            if self._found not in SALVAGEABLE:
                raise
            raise ValueError(f"{error}: --salvage writes what is left of it") from error

    def _pipeline(self, page: Page, content: Content = Content.UNJUDGED) -> Pipeline:
        return self._settings.upscaler.pipeline(page.upright_size, content, page.aspect)

    def _refuse_too_many_pixels(self, pages: list[Page]) -> None:
        """All frames, pages and further channels count together, as each costs a picture's work."""
        total, limit = 0, self._settings.max_pixels
        shapes = Counter((page.upright_size, page.aspect, page.extra_channels) for page in pages)
        for (size, aspect, others), repeats in shapes.items():
            sizing = self._settings.upscaler.pipeline(size, Content.UNJUDGED, aspect).sizing
            total += repeats * (1 + others) * max(sizing.source.area, sizing.result.area)
        if limit and total > limit:
            raise ValueError(
                f"its frames, pages or channels come to {total:,} pixels, "
                f"beyond the {limit:,} of max_pixels"
            )

    def _can_stream(self, page: Page) -> bool:
        """Whether the result can flow into its encoder in bands, and never be held whole."""
        is_plain = page.bits <= 16 and page.colours != CMYK and not page.extra_channels
        needs_whole = self._settings.map or self.frames != 1 or page.no_data is not None
        return self._wanted in _STREAMED and is_plain and not needs_whole

    def _refuse_what_cannot_be_held(self, pages: list[Page]) -> None:
        sized = [replace(page, size=self._pipeline(page).sizing.result) for page in pages]
        seen = cache(self._transparency)

        def obstacle_in(name: str) -> str | None:
            transparency = (lambda: ON_OR_OFF) if self._found == name == "gif" else seen
            return obstacle(name, sized, self._picture.animation, transparency)

        found = "a picture" if self._wanted not in CAPABILITIES else obstacle_in(self._wanted)
        if found:
            would_do = (name for name in CAPABILITIES if not obstacle_in(name))
            raise formats.refusal(self._wanted, found, list(islice(would_do, 2)))

    def _transparency(self) -> int:
        kind = OPAQUE
        for page, frame in zip(self._picture.pages, self._picture.frames(), strict=True):
            alpha, full = frame[:, :, -1], 255 if page.bits == 8 else 65535
            if page.alpha and (alpha != full).any():
                kind = GRADED if ((alpha != full) & (alpha != 0)).any() else ON_OR_OFF
            if kind == GRADED:
                break
        return kind

    def _upright(self) -> _Stage:
        for (_, convert), frame in zip(self._plans, self._picture.frames(), strict=True):
            yield convert(frame)

    def _enlarged(self, frames: Iterator[Raster], enlarger: Enlarger) -> _Stage:
        moving, enlarge, count = self._picture.animation is not None, None, len(self._plans)
        for index, frame in enumerate(frames):
            pipeline, page = self._plans[index][0], self._plans[index][1].result
            if enlarge is None or not moving:
                enlarge = enlarger.start(pipeline, moving)
            channels = Channels(frame, page.colours, page.alpha, page.no_data)
            results: list[Raster] = []
            step = 1 / (count * len(channels.groups))
            for group in channels.groups:
                start = index / count + len(results) * step
                with progress.part(start, start + step):
                    results.append(enlarge(group))
            enlarger.frame_done()
            yield channels.join(results)


def write_map(path: Path, tinted: Any) -> None:
    page = Page(Size.of_shape(tinted.shape), 3, False, 8, Metadata())
    with path.open("wb") as file:
        png.write(Picture([page], lambda: iter([tinted])), file, Encoding())
