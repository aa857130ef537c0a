"""One picture file, from its header to its result."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO

import numpy as np
import pyvips

from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.overlap import ahead
from armcuda.files.pictures import exif, jpeg, png, profiles, webp, xmp
from armcuda.files.pictures.capabilities import CAPABILITIES, GRADED, ON_OR_OFF, OPAQUE, obstacle
from armcuda.files.pictures.picture import CMYK, Metadata, Page, Picture, Raster, Resolution, Source
from armcuda.files.pictures.reading import cause_of, read_picture
from armcuda.files.settings import Settings
from armcuda.images.channels import Channels
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.pipeline import Pipeline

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
        picture = read_picture(source, found)
        if picture.animation and picture.animation.has_poster and wanted != "png":
            whole, animation = picture.frames, replace(picture.animation, has_poster=False)
            picture = Picture(picture.pages[1:], lambda: islice(whole(), 1, None), False, animation)
        self._picture, self.notes, self._quality = picture, picture.notes, self._settings.quality
        if found == wanted == "webp" and not picture.lossy:
            self._quality = self._quality or webp.LOSSLESS
        distinct = picture.pages[:1] if picture.animation else picture.pages
        pipelines = [
            settings.upscaler.pipeline(each.upright_size, picture.content, each.aspect)
            for each in distinct
        ]
        sizings = [pipeline.sizing for pipeline in pipelines]
        self._refuse_what_cannot_be_held(distinct, sizings)
        self._plans = [self._plan(*pair) for pair in zip(distinct, pipelines, strict=True)]
        self._plans *= len(picture.pages) // len(distinct)
        self.pipeline, self.sizing = pipelines[0], sizings[0]
        self.frames: int | None = len(picture.pages)
        largest = max(
            replace(p.result, size=p.pipeline.sizing.enlarged).most_bytes for p in self._plans
        )
        self.memory: int | None = largest * min(self.frames, 4)

    def prepared(self, target: Path, key: str, enlarger: Enlarger) -> nullcontext[bool]:
        return nullcontext(True)

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None:
        """An open file gets the whole result or nothing, and need not seek."""
        write = resolve_name(f"{__package__}.{_WRITERS.get(self._wanted, self._wanted + ':write')}")
        with ExitStack() as stages:
            file = target.open("wb") if isinstance(target, Path) else io.BytesIO()
            stages.enter_context(file)

            def overlapped(stage: _Stage) -> Iterator[Raster]:
                return stage if self.frames == 1 else stages.enter_context(ahead(stage))

            results = overlapped(self._enlarged(overlapped(self._upright()), enlarger))
            pages = [plan.result for plan in self._plans]
            result = Picture(pages, lambda: results, animation=self._picture.animation)
            try:
                write(result, file, self._quality)
            except pyvips.Error as error:
                raise RuntimeError(f"cannot make its result: {cause_of(error)}") from error
            if isinstance(file, io.BytesIO) and not isinstance(target, Path):
                target.write(file.getvalue())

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
        repeats = self._found == self._wanted or (can.code_points and metadata.cicp is not None)
        to_srgb = (page.colours == CMYK and not can.cmyk) or (
            profile is not None and page.colours not in can.profiles
        )
        if to_srgb:
            metadata = replace(metadata, icc=None, cicp=None)
        elif not repeats:
            metadata = replace(metadata, icc=profile, cicp=None)
        metadata = _for_result(metadata, page, sizing.result, self._result_resolution(page, sizing))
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
        for name, most in (("exif", jpeg.MOST_EXIF), ("xmp", jpeg.MOST_XMP)):
            if self._wanted == "jpeg" and len(getattr(metadata, name) or b"") > most:
                nothing: dict[str, Any] = {name: None}
                metadata = replace(metadata, **nothing)
                lost.add(name)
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
        moving, enlarge = self._picture.animation is not None, None
        for plan, frame in zip(self._plans, frames, strict=True):
            if enlarge is None or not moving:
                enlarge = enlarger.start(plan.pipeline, moving)
            page = plan.result
            channels = Channels(frame, page.colours, page.alpha, page.no_data)
            result = channels.join([enlarge(group) for group in channels.groups])
            enlarger.frame_done()
            yield result


def write_map(path: Path, tinted: Any) -> None:
    page = Page(tinted.shape[1::-1], 3, False, 8, Metadata())
    with path.open("wb") as file:
        png.write(Picture([page], lambda: iter([tinted])), file, None)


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
