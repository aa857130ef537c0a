"""The one reader of pictures, for upscaling and for data sets."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import pyvips
from PIL.Image import DecompressionBombError

from armcuda.files.pictures.picture import NotRead, Picture, Raster, Source

_MODULES = {"avif": "heif", "heic": "heif"} | {n: n for n in ("png", "jpeg", "webp", "gif", "tiff")}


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
                if raster.shape != (*page.size[::-1], page.channels):
                    raise SyntaxError("its pixels are not what its header says")
                yield raster

    return replace(picture, frames=frames)


def cause_of(error: BaseException) -> str:
    """libvips puts the most exact of its lines last, but for a bare "load error"."""
    lines = [line.strip() for line in str(error).splitlines() if "load error" not in line]
    return next(filter(None, reversed(lines)), type(error).__name__)


@contextmanager
def _one_kind_of_error() -> Iterator[None]:
    """Each library has its own way of meeting a damaged file."""
    try:
        yield
    except NotRead:
        raise
    except DecompressionBombError as error:
        raise ValueError(f"it is beyond the limit: {error}") from error
    except (
        *(pyvips.Error, struct.error, zlib.error, ValueError, TypeError, ArithmeticError),
        *(EOFError, SyntaxError, LookupError, RuntimeError, OSError),
    ) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = (
            "it is cut short" if isinstance(error, IndexError | struct.error) else cause_of(error)
        )
        raise ValueError(f"it is damaged or of an unknown kind ({cause})") from error
