"""A picture file's content, apart from its format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import progress
from armcuda.images.size import Size

Raster = NDArray[Any]  # (H, W, C): the colours, then alpha, then any other channels
Source = Path | bytes  # a file, or its content
CMYK = 4
BAND_ROWS = 128  # or a multiple: eight rows of JPEG's largest blocks
_BAND_BYTES = 2**21
DEFAULT_DPI = 72
LOSSLESS = 100  # as a WebP's quality
_PER_INCH = {"inch": 1, "cm": 2.54, "m": 0.0254}


class NotRead(ValueError):
    """A whole file of a kind that no library here reads rightly. The message names it."""


class Resolution(NamedTuple):
    """Pixels to the inch, or if not `physical` two numbers that give only a pixel's shape."""

    across: float
    down: float
    physical: bool = True

    @property
    def aspect(self) -> Fraction:
        """A pixel's width over its height. Rounding in a file does not make it oblong."""
        ratio = Fraction(self.down / self.across).limit_denominator(10_000)
        return Fraction(1) if abs(ratio - 1) < 0.002 else ratio

    @property
    def dpi(self) -> tuple[float, float]:
        """For formats that must state one."""
        factor = 1 if self.physical else DEFAULT_DPI / min(self.across, self.down)
        return self.across * factor, self.down * factor

    @property
    def ratios(self) -> Any:
        """Each as a numerator and a denominator of 32 bits."""
        exact = (Fraction(n).limit_denominator(int(2**31 / (n + 1)) or 1) for n in self[:2])
        return tuple(each.as_integer_ratio() for each in exact)

    def whole(self, unit: str, most: int) -> tuple[int, ...]:
        """As whole numbers of pixels to the unit."""
        return tuple(min(max(round(n / _PER_INCH[unit]), 1), most) for n in self.dpi)

    @staticmethod
    def stated(across: float, down: float, unit: str | None) -> Resolution | None:
        if not (0 < across < 2**32 and 0 < down < 2**32):
            return None
        factor = _PER_INCH[unit or "inch"]
        return Resolution(across * factor, down * factor, unit is not None)


@dataclass(frozen=True)
class Metadata:
    icc: bytes | None = None
    cicp: tuple[int, int] | None = None  # primaries and transfer, as numbered in ITU-T H.273
    exif: bytes | None = None  # from the TIFF header on
    xmp: bytes | None = None
    iptc: bytes | None = None
    photoshop: bytes | None = None  # "8BIM" resources, where JPEG keeps its IPTC
    resolution: Resolution | None = None
    comments: tuple[bytes, ...] = ()
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()  # type and content of gamma, text and so on
    extended_xmp: tuple[bytes, ...] = ()  # a JPEG's, part by part
    calibration: bytes | None = None  # a microscope's TIFF description: OME-XML or ImageJ's

    @property
    def is_hdr(self) -> bool:
        return self.cicp is not None and self.cicp[1] in (16, 18)  # PQ and HLG


@dataclass(frozen=True)
class Page:
    size: Size  # as stored, before any turn
    colours: int  # 1, 3 or CMYK
    alpha: bool
    bits: int  # 8, 10, 12 or 16, with the last three widened to uint16; 32 for every other type
    metadata: Metadata
    orientation: int = 1  # as in EXIF
    extra_channels: int = 0
    white_is_zero: bool = False  # of signed and float grey, which has no white to subtract from
    no_data: float | None = None  # the value that marks a missing sample
    is_geographic: bool = False

    @property
    def channels(self) -> int:
        return self.colours + self.alpha + self.extra_channels

    @property
    def most_bytes(self) -> int:
        return self.size.area * self.channels * {8: 1, 32: 8}.get(self.bits, 2)

    @property
    def may_be_data(self) -> bool:
        """Whether its samples may be measurements, in which nothing must be invented."""
        is_scientific = self.is_geographic or self.metadata.calibration or self.extra_channels
        return self.bits > 8 or bool(is_scientific)

    @property
    def band_rows(self) -> int:
        """So many make a few megabytes, which one thread encodes."""
        return BAND_ROWS * max(_BAND_BYTES * self.size.height // (self.most_bytes * BAND_ROWS), 1)

    @property
    def upright_size(self) -> Size:
        return Size(*self.size.shape) if self.orientation > 4 else self.size

    @property
    def upright_resolution(self) -> Resolution | None:
        stated, swapped = self.metadata.resolution, self.orientation > 4
        return Resolution(stated.down, stated.across, stated[2]) if stated and swapped else stated

    @property
    def aspect(self) -> Fraction:
        return self.upright_resolution.aspect if self.upright_resolution else Fraction(1)

    def upright(self, raster: Raster) -> Raster:
        return np.ascontiguousarray(self.turned(raster))

    def turned(self, raster: Raster) -> Raster:
        """Upright, as a view."""
        turn = self.orientation
        down, across = -1 if turn in (3, 4, 7, 8) else 1, -1 if turn in (2, 3, 6, 7) else 1
        return (raster.swapaxes(0, 1) if turn > 4 else raster)[::down, ::across]


@dataclass(frozen=True)
class Animation:
    delays: list[Fraction]  # seconds
    plays: int  # 0 for ever
    has_poster: bool = False  # an APNG's extra first page, for viewers that cannot animate


class Encoding(NamedTuple):
    quality: int | None = None
    threads: int = 1


@dataclass(frozen=True)
class Picture:
    """Making one reads only headers. `frames()` decodes, and gives one frame for each page."""

    pages: list[Page]
    frames: Callable[[], Iterator[Raster]]
    lossy: bool = False
    animation: Animation | None = None
    notes: list[str] = field(default_factory=list)  # what was left behind; a writer adds to them
    bands: Iterator[Raster] | None = None  # the only frame's rows, for a writer that streams them

    def banded_frames(self) -> Iterator[Iterator[Raster]]:
        """Each frame in bands of its page's `band_rows`."""
        parts: Iterable[Iterable[Raster]] = [self.bands] if self.bands else zip(self.frames())
        return (self._recut(*pair) for pair in zip(self.pages, parts, strict=True))

    def _recut(self, page: Page, parts: Iterable[Raster]) -> Iterator[Raster]:
        held: list[Raster] = []
        done, height = 0, page.size.height
        for part in parts:
            while len(part):
                progress.report(done / height if len(self.pages) == 1 else 0)
                count = min(page.band_rows - done % page.band_rows, len(part))
                held, part, done = [*held, part[:count]], part[count:], done + count
                if done % page.band_rows == 0 or done == height:
                    yield held[0] if len(held) == 1 else np.concatenate(held)
                    held = []


def whole_delays(delays: list[Fraction], per_second: int) -> list[int]:
    """In a format's ticks, rounded so that the errors do not add up."""
    times = (round(time * per_second) for time in accumulate(delays, initial=Fraction(0)))
    return [end - start for start, end in pairwise(times)]
