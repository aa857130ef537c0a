"""One picture file, from its header to its result."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO

import numpy as np
import pyvips

from armcuda import progress
from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.overlap import ahead, interruptibly
from armcuda.files.pictures import exif, png, profiles, xmp
from armcuda.files.pictures.capabilities import CAPABILITIES, GRADED, ON_OR_OFF, OPAQUE, obstacle
from armcuda.files.pictures.picture import (
    CMYK,
    LOSSLESS,
    Encoding,
    Metadata,
    Page,
    Picture,
    Raster,
    Resolution,
    Source,
)
from armcuda.files.pictures.reading import SALVAGEABLE, Damaged, cause_of, content_of, read_picture
from armcuda.files.settings import Settings
from armcuda.images.channels import Channels
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.models.defaults import Content
from armcuda.native import default_threads
from armcuda.pipeline import Pipeline
from armcuda.regions import BAND_BYTES

_STREAMED = ("png", "jpeg", "tiff")  # the other encoders need a whole frame
_NETWORK_SHARE = 0.6  # of a single picture's progress; the rest is the encoder's
_Stage = Generator[Raster, None, None]
_WRITERS = {"bmp": "bitmaps:write_bmp", "tiff": "tiff_writing:write"}
_METADATA_NAMES = {
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "comments": "comments",
    "text": "PNG text",
    "calibration": "OME or ImageJ description",
}


@dataclass(frozen=True)
class _PagePlan:
    source: Page
    pipeline: Pipeline
    result: Page
    to_srgb: bool
    profile: bytes | None  # of the source


class PictureTask:
    remark = ""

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
        self._picture, self.notes, content = picture, picture.notes, Content.UNJUDGED
        stays_lossless = found == wanted == "webp" and not picture.lossy
        quality = settings.quality or (LOSSLESS if stays_lossless else None)
        self._encoding = Encoding(quality, settings.threads or default_threads())
        distinct = picture.pages[:1] if picture.animation else picture.pages
        self._refuse_what_cannot_be_held(
            distinct, [self._pipeline(page, content).sizing for page in distinct]
        )
        if settings.upscaler.chooses_model:
            content = content_of(picture)
        pipelines = [self._pipeline(page, content) for page in distinct]
        self._plans = [self._plan(*pair) for pair in zip(distinct, pipelines, strict=True)]
        largest = max(
            replace(p.result, size=p.pipeline.sizing.enlarged).most_bytes for p in self._plans
        )
        self._plans *= len(picture.pages) // len(distinct)
        self.pipeline, self.sizing = pipelines[0], pipelines[0].sizing
        self.frames: int | None = len(picture.pages)
        self._in_bands = self._can_stream(self._plans[0])
        largest = min(largest, 3 * BAND_BYTES) if self._in_bands else largest
        self.memory: int | None = (largest + distinct[0].most_bytes) * min(self.frames, 4)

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
        pages, animation = [plan.result for plan in self._plans], self._picture.animation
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

    def _pipeline(self, page: Page, content: Content) -> Pipeline:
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

    def _can_stream(self, plan: _PagePlan) -> bool:
        """Whether the result can flow into its encoder in bands, and never be held whole."""
        page = plan.result
        is_plain = page.bits <= 16 and page.colours != CMYK and not page.extra_channels
        needs_whole = self._settings.map or self.frames != 1 or page.no_data is not None
        return self._wanted in _STREAMED and is_plain and not needs_whole

    def _refuse_what_cannot_be_held(self, pages: list[Page], sizings: list[Sizing]) -> None:
        sized = [replace(page, size=s.result) for page, s in zip(pages, sizings, strict=True)]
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

    def _plan(self, page: Page, pipeline: Pipeline) -> _PagePlan:
        can, metadata, sizing = CAPABILITIES[self._wanted], page.metadata, pipeline.sizing
        profile = profiles.profile_of(page)
        # Where it can, a result repeats what its source said, in place of a profile made from it.
        is_png = self._wanted == "png" and (self._found == "png" or metadata.cicp is not None)
        repeats = is_png or metadata.is_hdr
        to_srgb = (page.colours == CMYK and not can.cmyk) or (
            profile is not None and page.colours not in can.profiles and not repeats
        )
        if to_srgb:
            metadata = replace(metadata, icc=None, cicp=None)
        elif not repeats:
            metadata = replace(metadata, icc=profile, cicp=None)
        metadata = _for_result(metadata, page, sizing.result, self._result_resolution(page, sizing))
        if self._settings.strip:
            metadata = _stripped(metadata, self._settings.dpi is not None)
        result = replace(
            page,
            size=sizing.result,
            colours=3 if to_srgb else page.colours,
            alpha=page.alpha and can.transparency != OPAQUE,
            metadata=self._what_fits(metadata),
            orientation=1,
        )
        return _PagePlan(page, pipeline, result, to_srgb, profile)

    def _result_resolution(self, page: Page, sizing: Sizing) -> Resolution | None:
        stated, dpi = page.upright_resolution, self._settings.dpi
        if dpi is not None and self._wanted == "gif":
            self._note("GIF has no place for a resolution")
        aspect = 1 if self._settings.size else page.aspect
        if dpi is not None:
            return Resolution(dpi, dpi * aspect)
        if stated and self._picture.pages[0].metadata.calibration:  # it measures the specimen
            across, down = np.multiply(stated[:2], sizing.result) / sizing.source
            return stated._replace(across=across, down=down)
        if stated and aspect != stated.aspect:
            return stated._replace(down=stated.across)
        return stated

    def _what_fits(self, metadata: Metadata) -> Metadata:
        present = {name for name in _METADATA_NAMES if getattr(metadata, name, None)}
        if any(kind in png.TEXT_CHUNKS for kind, _ in metadata.png_chunks):
            present.add("text")
        lost = present.difference(CAPABILITIES[self._wanted].metadata)
        if lost:
            names = ", ".join(shown for name, shown in _METADATA_NAMES.items() if name in lost)
            self._note(f"{self._wanted.upper()} has no room for its {names}")
        return metadata

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _upright(self) -> _Stage:
        for plan, frame in zip(self._plans, self._picture.frames(), strict=True):
            if plan.source.alpha and not plan.result.alpha:
                frame = frame[:, :, :-1]
            if plan.to_srgb:
                frame = profiles.to_srgb(frame, plan.source, plan.profile)
            yield plan.source.upright(frame)

    def _enlarged(self, frames: Iterator[Raster], enlarger: Enlarger) -> _Stage:
        moving, enlarge, count = self._picture.animation is not None, None, len(self._plans)
        for index, (plan, frame) in enumerate(zip(self._plans, frames, strict=True)):
            if enlarge is None or not moving:
                enlarge = enlarger.start(plan.pipeline, moving)
            channels = Channels(frame, plan.result.colours, plan.result.alpha, plan.result.no_data)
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


def _stripped(metadata: Metadata, with_resolution: bool) -> Metadata:
    """Only what a viewer needs for the colour, and for the shape of oblong pixels."""
    stated = metadata.resolution
    if stated and not with_resolution:
        stated = Resolution(1, float(stated.aspect), False) if stated.aspect != 1 else None
    chunks = tuple(chunk for chunk in metadata.png_chunks if chunk[0] in png.COLOUR_CHUNKS)
    return Metadata(metadata.icc, metadata.cicp, resolution=stated, png_chunks=chunks)


def _for_result(metadata: Metadata, page: Page, size: Size, stated: Resolution | None) -> Metadata:
    """With the result's size and resolution, and without claims that no longer hold."""
    changed = stated if stated != metadata.resolution else None
    # A HEIC or AVIF comes out of its decoder already turned.
    turned = page.orientation != 1 or exif.orientation(exif.parse(metadata.exif)) != 1
    resources, ome = metadata.photoshop, metadata.calibration
    return replace(
        metadata,
        exif=metadata.exif and exif.for_result(metadata.exif, size, turned, changed),
        xmp=metadata.xmp and xmp.for_result(metadata.xmp, size, turned, changed),
        photoshop=resources and xmp.photoshop_for_result(resources, turned, changed),
        calibration=ome and xmp.ome_for_result(ome, page.size, size),
        resolution=stated,
    )
