"""Reading what is left of a damaged picture, as a viewer shows it."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from PIL import Image

from armcuda import progress
from armcuda.files.pictures import exif, pillow
from armcuda.files.pictures.picture import CMYK, Animation, Page, Picture, Raster, Source
from armcuda.files.pictures.reading import CODEC_ERRORS, SALVAGEABLE, Damaged, read_picture
from armcuda.images.size import Size

_JPEG_END, _JPEG_BLANK = b"\xff\xd9", 128  # libjpeg paints the rest grey once it sees the end


def read(source: Source, kind: str, check: Callable[[list[Page]], object]) -> Picture:
    """A whole file is read as usual. `check` sees the pages before any is decoded."""
    try:
        picture = read_picture(source, kind)
        check(picture.pages)
        for _ in picture.frames():
            progress.report(0)
        return picture
    except Damaged as error:
        data = source.read_bytes() if isinstance(source, Path) else source
        data += _JPEG_END * (kind == "jpeg")
        if kind in SALVAGEABLE and (remains := _remains(data, kind, check, error.cause)):
            return remains
        raise ValueError(f"{error}, and none of it can be salvaged") from error


def _remains(
    data: bytes, kind: str, check: Callable[[list[Page]], object], cause: str
) -> Picture | None:
    pages: list[Page] = []
    delays, blank, plays = [], 0, 0

    def admit(page: Page) -> None:
        if len(pages).bit_count() < 2 or page.size != pages[-1].size:  # not for every frame
            check([*pages, page])

    for image, page, _ in _decoded(data, kind, admit):
        pages.append(page)
        delays.append(Fraction(round(image.info.get("duration", 0)), 1000))
        unset = pillow.to_raster(image) == (_JPEG_BLANK if kind == "jpeg" else 0)
        blank = unset.all((1, 2)).sum()
        loop = image.info.get("loop")  # a GIF counts repeats, and an APNG counts plays
        plays = 1 if loop is None else loop + (kind == "gif" and loop > 0)
    if not pages or (len(pages) == 1 and blank == pages[0].size.height):
        return None
    check(pages)
    missing = f"{blank} of its {pages[0].size.height} rows are blank"
    if len(pages) > 1:
        missing = f"it ends after {len(pages)} {'pages' if kind == 'tiff' else 'frames'}"
    elif not blank:
        missing = "some of it is missing or wrong"

    def frames() -> Iterator[Raster]:
        return (raster for *_, raster in _decoded(data, kind, lambda _: None))

    animation = Animation(delays, plays) if len(pages) > 1 and kind != "tiff" else None
    return Picture(
        pages, frames, kind == "jpeg", animation, [f"it is damaged ({cause}): {missing}"]
    )


def _decoded(
    data: bytes, kind: str, admit: Callable[[Page], None]
) -> Iterator[tuple[Image.Image, Page, Raster]]:
    """The frames before the first bad one or, if there are none, what there is of that."""
    image, page = None, None
    for index in range(1) if kind == "jpeg" else itertools.count():
        progress.report(0)
        try:
            image = image or Image.open(io.BytesIO(data), formats=[kind.upper()])
            image.seek(index)
        except (*CODEC_ERRORS, Image.DecompressionBombError):
            return
        if image.mode[0] in "IF" or ";16" in str(image.tile):  # Pillow would lose their depth
            return
        page = page if page and kind != "tiff" else _page(image, kind)
        admit(page)
        whole = False
        with suppress(*CODEC_ERRORS):
            image.load()
            whole = True
        if whole or not index:
            image.tile = []  # so that it keeps what it has
            mode = {1: "L", 3: "RGB", CMYK: "CMYK"}[page.colours] + "A" * page.alpha
            raster = pillow.to_raster(image.convert(mode))
            if raster.shape[:2] == page.size.shape:
                yield image, page, raster
        if not whole:
            return


def _page(image: Image.Image, kind: str) -> Page:
    info = image.info
    metadata = exif.metadata(info.get("icc_profile"), info.get("exif"), info.get("xmp"))
    colours = {"1": 1, "L": 1, "LA": 1, "CMYK": CMYK}.get(image.mode, 3)
    turn = exif.orientation(exif.parse(metadata.exif))
    colours = 3 if kind == "gif" else colours  # a later frame may have colour
    return Page(Size(*image.size), colours, image.has_transparency_data, 8, metadata, turn)
