"""The part of a picture that a rectangle of its result depends on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.images.lanczos import taps_between
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.images.views import Image, array_library, gatherable

Window = tuple[slice, slice]  # rows and columns


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> Size:
        return Size(self.right - self.left, self.bottom - self.top)


class Tile:
    """`halos` has each pass's context. The tile starts and ends on the border of a `patch`."""

    def __init__(
        self, sizing: Sizing, box: Rectangle, halos: Sequence[int], patch: int, wrap: bool
    ) -> None:
        width, height = sizing.result
        if not (0 <= box.left < box.right <= width and 0 <= box.top < box.bottom <= height):
            raise ValueError(f"{box} does not lie within the result, which is {sizing.result}")
        passes = list(zip(sizing.scales, halos, strict=True))
        self._rows = _Span(box.top, box.bottom, sizing.source.height, height, passes, patch, wrap)
        self._columns = _Span(box.left, box.right, sizing.source.width, width, passes, patch, wrap)
        self.taps = self._rows.taps, self._columns.taps
        # Of each pass's input, the pixels whose enlargement is used.
        self.needed: list[Window] = list(zip(self._rows.needed, self._columns.needed, strict=True))

    def read(self, whole: Image) -> Image:
        return read_window(whole, self._rows.source, self._columns.source)

    def crop(self, enlarged: Image) -> Image:
        """Leaves what `taps` read of the tile's enlargement."""
        return Image(enlarged.pixels[self._rows.filtered, self._columns.filtered], enlarged.bgr)

    def patches_of(self, grid: NDArray[Any] | None, patch: int) -> NDArray[Any] | None:
        """The tile's part of a value for each patch of the whole picture."""
        if grid is None:
            return None
        return grid[np.ix_(self._rows.patches(patch), self._columns.patches(patch))]


class _Span:
    """A tile along one axis."""

    def __init__(
        self,
        start: int,
        stop: int,
        length: int,
        result_length: int,
        passes: list[tuple[int, int]],
        patch: int,
        wrap: bool,
    ) -> None:
        def within(low: int, high: int, zoom: int) -> tuple[int, int]:
            return (low, high) if wrap else (max(low, 0), min(high, length * zoom))

        self._length, zoom = length, math.prod(scale for scale, _ in passes)
        first, weights = taps_between(length * zoom, result_length)
        low, high = within(int(first[start]), int(first[stop - 1]) + weights.shape[1], zoom)
        self.taps = first[start:stop] - low, weights[start:stop]
        used = [(low, high, zoom)]
        for scale, halo in reversed(passes):
            low, high, zoom = low // scale, -(-high // scale), zoom // scale
            used.append((low, high, zoom))
            # Around whole patches, since all of a patch decides how it is rounded to int8.
            low, high = within(low // patch * patch - halo, -(-high // patch) * patch + halo, zoom)
        self.source = range(*within(low // patch * patch, -(-high // patch) * patch, 1))
        origin = self.source.start
        *self.needed, self.filtered = (
            slice(low - origin * zoom, high - origin * zoom) for low, high, zoom in reversed(used)
        )

    def patches(self, patch: int) -> NDArray[np.int64]:
        return np.array([start % self._length // patch for start in self.source[::patch]])


def read_window(image: Image, rows: range, columns: range) -> Image:
    """A view of these pixels, or a copy in which the picture repeats beyond its edges."""
    pixels, (height, width) = image.pixels, image.shape
    if min(rows.start, columns.start) >= 0 and rows.stop <= height and columns.stop <= width:
        return Image(pixels[rows.start : rows.stop, columns.start : columns.stop], image.bgr)
    down, across = (
        array_library(pixels).arange(span.start, span.stop, device=pixels.device) % side
        for span, side in ((rows, height), (columns, width))
    )
    copied = gatherable(pixels)[down[:, None], across]
    return Image(copied if copied.dtype == pixels.dtype else copied.view(pixels.dtype), image.bgr)
