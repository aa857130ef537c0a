"""Between libvips and our rasters and pages."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np
import pyvips

from armcuda import progress
from armcuda.files.pictures import exif
from armcuda.files.pictures.picture import CMYK, Animation, Metadata, Page, Raster
from armcuda.images.size import Size

Image = Any  # pyvips has no type annotations
Header = tuple[list[Page], Animation | None]

# Its cache of operations would keep the last hundred pictures in memory.
pyvips.cache_set_max(0)
# All threads share one buffer of error messages, so they take turns.
_decoding = threading.Lock()
_STRIP_PIXELS = 2**19


class _Pool:
    """libvips's own threads, which its savers need. A forked child waits for ever for idle ones."""

    IDLE_SECONDS = 16  # after which they have ended

    def __init__(self) -> None:
        self._ends_at, self._is_lost = -math.inf, False

    def after_fork(self) -> None:
        self._is_lost |= time.monotonic() < self._ends_at

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if self._is_lost:
            raise RuntimeError(
                "this process was forked just after its parent wrote a GIF or a deep AVIF, so "
                'libvips cannot write another: start processes with "spawn" or "forkserver"'
            )
        self._ends_at = math.inf
        try:
            yield
        finally:
            self._ends_at = time.monotonic() + self.IDLE_SECONDS


pool = _Pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.after_fork)
    os.register_at_fork(
        before=_decoding.acquire,
        after_in_parent=_decoding.release,
        after_in_child=_decoding.release,
    )


def load(loader: str, source: bytes | int, **options: Any) -> Image:
    """Reads the header only. It is never told a file's name, which might not be UTF-8.

    Left alone, libvips would paint a truncated file's rest grey.
    """
    options = {"access": "sequential", "fail_on": "error"} | options
    sources = pyvips.Source
    opener = sources.new_from_memory if isinstance(source, bytes) else sources.new_from_descriptor
    return _alone(pyvips.Operation.call, f"{loader}load_source", opener(source), **options)


def decode(loader: str, data: bytes, **options: Any) -> Raster:
    return to_raster(load(loader, data, **options))


def to_raster(image: Image) -> Raster:
    return next(frames_of(image, image.height))


def frames_of(image: Image, height: int) -> Iterator[Raster]:
    """libvips gives frames and pages as one tall picture.

    Regions are computed on this thread. Its pool would not survive a fork, and cannot be stopped.
    """
    region, dtype = pyvips.Region.new(image), pyvips.vimage.FORMAT_TO_TYPESTR[image.format]
    step = max(_STRIP_PIXELS // image.width, 16)
    for start in range(0, image.height, height):
        frame = np.empty((height, image.width, image.bands), dtype)
        for top in range(0, height, step):
            progress.report(0)
            rows = frame[top : top + step]
            samples = _alone(region.fetch, 0, start + top, image.width, len(rows))
            rows[:] = np.frombuffer(samples, dtype).reshape(rows.shape)
        yield frame


def _alone(work: Any, *arguments: Any, **options: Any) -> Any:
    with _decoding:
        try:
            return work(*arguments, **options)
        finally:  # even success leaves messages, which pyvips would decode during the next failure
            pyvips.vips_lib.vips_error_clear()


def field(image: Image, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def from_raster(raster: Raster, cmyk: bool = False, **fields: Any) -> Image:
    """Shares the raster's memory. `fields` are libvips's, with _ for -; None sets nothing."""
    wide, grey = raster.dtype == np.uint16, raster.shape[2] < 3
    kind = ("grey16" if wide else "b-w") if grey else ("rgb16" if wide else "srgb")
    image = pyvips.Image.new_from_array(np.ascontiguousarray(raster))
    return with_fields(image.copy(interpretation="cmyk" if cmyk else kind), **fields)


def with_fields(image: Image, **fields: Any) -> Image:
    types = pyvips.GValue
    kinds = {bytes: types.blob_type, int: types.gint_type, list: types.array_int_type}
    for name, value in fields.items():
        if value is not None:
            image.set_type(kinds[type(value)], name.replace("_", "-"), value)
    return image


def metadata_of(image: Image) -> Metadata:
    return exif.metadata(*(field(image, f"{name}-data") for name in ("icc-profile", "exif", "xmp")))


def page_of(image: Image, metadata: Metadata) -> Page:
    colours = CMYK if image.interpretation == "cmyk" else 3 if image.bands >= 3 else 1
    bits, turn = 8 if image.format == "uchar" else 16, exif.orientation(exif.parse(metadata.exif))
    return Page(
        Size(image.width, image.height), colours, image.bands > colours, bits, metadata, turn
    )


def read_header(loader: str, data: bytes, metadata: Metadata | None = None) -> Header:
    """Of a GIF or a WebP, still or moving."""
    header, animation = load(loader, data), None
    if (count := field(header, "n-pages", 1)) > 1:
        delays = [Fraction(ms, 1000) for ms in header.get("delay")]
        animation = Animation(delays, header.get("loop"))
    return [page_of(header, metadata or metadata_of(header))] * count, animation
