"""The one reader of pictures, for upscaling and for data sets."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL.Image import DecompressionBombError

from armcuda.files import formats
from armcuda.files.pictures import channels, profiles
from armcuda.files.pictures.picture import CMYK, NotRead, Picture, Raster, Source
from armcuda.inference.images import check_output_size

# Each is imported when a file needs it.
_READERS = {"avif": "heif:read", "heic": "heif:read"}
_READERS |= {name: f"bitmaps:read_{name}" for name in ("bmp", "tga", "dds")}


def read_picture(source: Source, kind: str) -> Picture:
    """`kind` is from `formats.identify`. A bad file is a ValueError, now or from `frames()`."""
    read: Callable[[Source], Picture] = resolve_name(
        f"{__package__}.{_READERS.get(kind, kind + ':read')}"
    )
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


def read_rgb(path: str | Path) -> NDArray[np.uint8]:
    """The first frame, upright and on white, in 8-bit RGB. Only inks go through their profile."""
    kind = formats.identify(Path(path))
    if kind == formats.VIDEO:
        raise ValueError("it is a video")
    picture = read_picture(Path(path), kind)
    page = picture.pages[0]
    check_output_size(*page.size[::-1])
    raster = channels.upright(next(picture.frames()), page.orientation)
    if page.colours == CMYK:
        raster = profiles.to_srgb(raster, page, profiles.profile_of(page))
    colours = min(page.colours, 3)
    if page.bits > 8 or page.alpha:
        levels = raster / np.float32({8: 255, 32: 1}.get(page.bits, 65535))
        if not -0.5 <= levels.min() <= levels.max() <= 1.5:
            raise ValueError("its samples are neither 16-bit nor floats in [0, 1]")
        ink = levels[:, :, :colours] if page.white_is_zero else 1 - levels[:, :, :colours]
        ink *= levels[:, :, colours, None] if page.alpha else 1
        raster = (255 * (1 - ink)).round().clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(raster[:, :, :3] if colours == 3 else raster[:, :, [0, 0, 0]])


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
        cause = "it is cut short" if isinstance(error, IndexError) else cause_of(error)
        raise ValueError(f"it is damaged or of an unknown kind ({cause})") from error
