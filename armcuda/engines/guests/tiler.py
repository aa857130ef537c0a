"""Cuts a picture into overlapping tiles, and cross-fades their results.

Each tile has a margin beyond the boundary that it shares with a neighbour. The outer part of the
margin is only context. In the inner part, the fade, the two results are blended.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import progress
from armcuda.models.guests.model import MARGIN, Guest
from armcuda.networks.program import Floats

TILE_BYTES = 1.5e9
LARGEST_SIDE, SMALLEST_SIDE = 512, 64
SIDE_PER_MARGIN = 11  # keeps the overlap to a third of the work

Patches = NDArray[np.bool_]


class Span(NamedTuple):
    """Rows or columns of the source."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def within(self, outer: Span, scale: int = 1) -> slice:
        return slice((self.start - outer.start) * scale, (self.end - outer.start) * scale)

    def patches(self, patch: int) -> slice:
        return slice(self.start // patch, -(-self.end // patch))

    def part(self, first: int, last: int, patch: int) -> Span:
        """What lies in its patches from `first` up to `last`, counted from its own first."""
        origin = self.start // patch * patch
        return Span(max(self.start, origin + first * patch), min(self.end, origin + last * patch))


Box = tuple[Span, Span]  # rows and columns


@dataclass(frozen=True)
class Axis:
    """How one side of a picture is cut."""

    length: int
    side: int  # of a tile's result, at most
    context: int
    fade: int  # on each side of a boundary
    alignment: int  # tiles start on its multiples

    @staticmethod
    def of(guest: Guest, length: int, side: int) -> Axis:
        """`side` counts all that the network is given."""
        side -= 2 * guest.border
        unit = math.lcm(guest.rules.multiple, guest.rules.window)
        if guest.radius is not None and 4 * guest.radius <= side:
            return Axis(length, side, guest.radius, 0, unit)
        # A network with a border pads nothing, so all of its result is fit to be blended.
        is_roomy = side >= SIDE_PER_MARGIN * MARGIN and not guest.border
        margin = MARGIN if is_roomy else min(MARGIN // 2, side // 4)
        fade = margin if guest.border else margin // 2
        # Only spandrel states a network's windows of attention. Most divide 32.
        alignment = 32 if 32 % unit == 0 and not guest.border else unit
        while alignment > max((side - 2 * margin) // 2, 1):
            alignment //= 2
        return Axis(length, side, margin - fade, fade, alignment)

    def spans(self) -> list[Span]:
        """What each tile gives to the result. Neighbours share twice the fade."""
        margin, unit = self.context + self.fade, self.alignment
        if self.length <= self.side:
            return [Span(0, self.length)]
        inner = self.length - 2 * margin
        count = -(-inner // ((self.side - 2 * margin) // unit * unit))
        step = _round_up(-(-inner // count), unit)
        cuts = [-self.fade, *range(step + margin, inner + margin, step), self.length + self.fade]
        return [
            Span(max(start - self.fade, 0), min(end + self.fade, self.length))
            for start, end in pairwise(cuts)
        ]

    def with_context(self, span: Span) -> Span:
        start = max(span.start - self.context, 0) // self.alignment * self.alignment
        end = _round_up(span.end + self.context, self.alignment)
        return Span(start, min(end, self.length, start + self.side))


def usual_side(guest: Guest) -> int:
    """It depends on the network alone, so that every machine gives the same result."""
    side = math.sqrt(TILE_BYTES / max(guest.work.largest_tensor * guest.network.tensors_held, 1))
    return max(min(int(side) // 32 * 32, LARGEST_SIDE), smallest_side(guest))


def smallest_side(guest: Guest) -> int:
    return max(SMALLEST_SIDE + 2 * guest.border, guest.rules.minimum)


@dataclass(frozen=True)
class Tiler:
    """`enlarge` gives a box's result as `(C, H, W)` floats."""

    rows: Axis
    columns: Axis
    scale: int
    patch: int
    enlarge: Callable[[Box], Floats]

    def blocks(self, wanted: Patches, computed: Patches) -> Iterator[tuple[Box, Floats]]:
        """Finished parts of the result, which are right in the wanted patches.

        A tile without a wanted patch is skipped. The others shrink to their `computed` patches.
        """
        rows, columns = self.rows.spans(), self.columns.spans()
        tiles = {(y, x): list(self._boxes((y, x), wanted, computed)) for y in rows for x in columns}
        done, total = 0, sum(self._area(box) for boxes in tiles.values() for box in boxes)
        # What a tile shares with the next one to its right or below waits here for that one.
        above: dict[Span, Floats] = {}
        for y in rows:
            left = None
            for x in columns:
                block, top = None, above.pop(x, None)
                for box in tiles[y, x]:
                    with progress.part(done / total, (done := done + self._area(box)) / total):
                        progress.report(0)
                        block = self._pasted(box, block, (y, x))
                if block is None:
                    left = None
                    continue
                block, kept_x, left = self._faded(block, left, x, self.columns, 2)
                block, kept_y, above[x] = self._faded(block, top, y, self.rows, 1)
                yield (kept_y, kept_x), block

    def _boxes(self, box: Box, wanted: Patches, computed: Patches) -> Iterator[Box]:
        """Trims the box to its patches, and splits it at a gap where that saves work."""
        cells = tuple(span.patches(self.patch) for span in box)
        if not wanted[cells].any():
            return
        used = [np.flatnonzero(computed[cells].any(across)) for across in (1, 0)]
        trimmed = [s.part(u[0], u[-1] + 1, self.patch) for s, u in zip(box, used, strict=True)]
        for index, axis in enumerate((self.rows, self.columns)):
            gaps = (np.diff(used[index]) - 1) * self.patch
            if gaps.max(initial=0) > 2 * axis.context + self.patch:
                at, first = int(gaps.argmax()), int(used[index][0])
                before, after = (int(each) - first for each in used[index][at : at + 2])
                for ends in ((0, before + 1), (after, axis.length)):
                    half = list(trimmed)
                    half[index] = trimmed[index].part(*ends, self.patch)
                    yield from self._boxes((half[0], half[1]), wanted, computed)
                return
        yield trimmed[0], trimmed[1]

    def _with_context(self, box: Box) -> Box:
        return self.rows.with_context(box[0]), self.columns.with_context(box[1])

    def _area(self, box: Box) -> int:
        return math.prod(span.length for span in self._with_context(box))

    def _pasted(self, box: Box, block: Floats | None, tile: Box) -> Floats:
        given, scale = self._with_context(box), self.scale
        made = self.enlarge(given)[
            :, box[0].within(given[0], scale), box[1].within(given[1], scale)
        ]
        if box == tile:
            return made
        if block is None:
            block = np.zeros((len(made), *(span.length * scale for span in tile)), np.float32)
        block[:, box[0].within(tile[0], scale), box[1].within(tile[1], scale)] = made
        return block

    def _faded(
        self, block: Floats, before: Floats | None, span: Span, axis: Axis, dimension: int
    ) -> tuple[Floats, Span, Floats]:
        """Blends the neighbour's strip in. Gives what is finished, its span, and the next strip."""
        lines, width = np.moveaxis(block, dimension, -1), 2 * axis.fade * self.scale
        if before is not None and width:
            weights = (np.arange(width, dtype=np.float32) + 0.5) / width
            lines[..., :width] = before + (lines[..., :width] - before) * weights
        kept = span if span.end == axis.length else Span(span.start, span.end - 2 * axis.fade)
        finished, strip = np.split(lines, [kept.length * self.scale], -1)
        return np.moveaxis(finished, -1, dimension), kept, strip.copy()


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
