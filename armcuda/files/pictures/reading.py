"""The one reader of pictures, for upscaling and for data sets."""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyvips

from armcuda.content import data_content, still_content
from armcuda.files.pictures import profiles
from armcuda.files.pictures.picture import CMYK, NotRead, Picture, Raster, Source
from armcuda.models.defaults import Content

_MODULES = {"avif": "heif", "heic": "heif"} | {n: n for n in ("png", "jpeg", "webp", "gif", "tiff")}
SALVAGEABLE = ("jpeg", "png", "gif", "tiff", "bmp", "tga")
# Each library has its own way of meeting a damaged file.
CODEC_ERRORS: tuple[Any, ...] = (pyvips.Error, struct.error, zlib.error, ValueError, OSError)
CODEC_ERRORS += (TypeError, ArithmeticError, EOFError, SyntaxError, LookupError, RuntimeError)
_NO_MEMORY = re.compile(
    "(out of|insufficient) memory|memory allocation|(new|creating) thread", re.I
)


class Damaged(ValueError):
    @property
    def cause(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"it is damaged or of an unknown kind ({self.cause})"


def read_picture(source: Source, kind: str) -> Picture:
    """`kind` is from `formats.identify`. A bad file is a ValueError, now or from `frames()`."""
    # A reader is imported when a file needs it, which keeps the command quick to start.
    name = f"{_MODULES[kind]}:read" if kind in _MODULES else f"bitmaps:read_{kind}"
    read: Callable[[Source], Picture] = resolve_name(f"{__package__}.{name}")
    if isinstance(source, Path) and kind != "tiff":  # only a TIFF may be too large for memory
        source = source.read_bytes()
    with _one_kind_of_error():
        picture = read(source)

    def frames() -> Iterator[Raster]:
        with _one_kind_of_error():
            for page, raster in zip(picture.pages, picture.frames(), strict=True):
                if raster.shape != (*page.size.shape, page.channels):
                    raise SyntaxError("its pixels are not what its header says")
                yield raster

    if len(picture.pages) > 1:
        return replace(picture, frames=frames)
    only = cache(lambda: list(frames()))  # a still may be looked at before it is enlarged
    return replace(picture, frames=lambda: iter(only()))


def content_of(picture: Picture, upright: Raster | None = None) -> Content:
    """What decides the default model. It decodes the first page, unless that is given."""
    if any(page.may_be_data for page in picture.pages):
        return data_content(picture.lossy)
    if picture.animation:
        return Content.LOSSY_MOTION if picture.lossy else Content.UNJUDGED
    if upright is None:
        page, first = picture.pages[0], next(picture.frames())
        if page.colours == CMYK:
            first = profiles.to_srgb(first, page, profiles.profile_of(page))
        upright = page.turned(first)
    return still_content([upright], picture.lossy)


def cause_of(error: BaseException) -> str:
    """One line of a codec's error. Raises MemoryError if that is what it means."""
    if _NO_MEMORY.search(str(error)):
        raise MemoryError from error
    # libvips puts the most exact of its lines last, but for a bare "load error".
    lines = [line.strip() for line in str(error).splitlines() if "load error" not in line]
    return next(filter(None, reversed(lines)), type(error).__name__)


@contextmanager
def _one_kind_of_error() -> Iterator[None]:
    try:
        yield
    except NotRead:
        raise
    except CODEC_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            raise
        is_short = isinstance(error, IndexError | struct.error)
        raise Damaged("it is cut short" if is_short else cause_of(error)) from error
