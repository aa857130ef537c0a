"""The size that was asked for, and the passes through a network that reach it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real

from armcuda.images.size import Size
from armcuda.images.views import MAX_OUTPUT_SIDE, check_output_size

Box = tuple[int | None, int | None]  # the largest width and height; None sets no limit

# Up to this factor, Lanczos looks as good as one more pass through a network.
LARGEST_REMAINDER = Fraction(13, 10)

_SIDE = r"0*([1-9]\d{0,8})"
_BOX = re.compile(rf"(?:{_SIDE})?\s*[x*\u00d7]\s*(?:{_SIDE})?|{_SIDE}p", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Sizing:
    source: Size
    scales: tuple[int, ...]  # one for each pass through a network
    result: Size

    @property
    def enlarged(self) -> Size:
        """After the networks and before Lanczos."""
        return self.source.scaled(math.prod(self.scales))

    @property
    def input_areas(self) -> list[int]:
        """The pixels that go into each pass."""
        return [self.source.area * math.prod(self.scales[:i]) ** 2 for i in range(len(self.scales))]

    def refuse_beyond(self, max_pixels: int) -> None:
        for name, size in (("the result would be", self.result), ("it is", self.source)):
            if size.area > max_pixels:
                raise ValueError(f"{name} {size}, beyond the {max_pixels:,} pixels of max_pixels")


@dataclass(frozen=True)
class Target:
    """A scale, or a box to fit. With neither, the model's own scale."""

    scale: float | None = None
    box: Box | None = None
    turns: bool = False  # whether the box stands upright for a portrait picture

    @staticmethod
    def parse(scale: float | None, size: Box | str | None) -> Target:
        if scale is not None and size is not None:
            raise ValueError("give scale or size, not both")
        if size is not None:
            return _parse_size(size)
        if scale is None:
            return Target()
        if isinstance(scale, bool) or not isinstance(scale, Real):
            raise TypeError(f"scale must be a number, not {type(scale).__name__}")
        if not 1 <= scale <= MAX_OUTPUT_SIDE:
            raise ValueError(f"scale must be from 1 to {MAX_OUTPUT_SIDE:,}, not {scale}")
        return Target(int(scale) if scale == int(scale) else float(scale))

    @property
    def tag(self) -> str:
        """As in a result's name: x1.5, 1920x1080, 1920w, 1080h or 1080p."""
        if self.box is None:
            return f"x{self.scale}"
        width, height = self.box
        if self.turns:
            return f"{height}p"
        return f"{width}x{height}" if width and height else f"{width}w" if width else f"{height}h"

    def sizing(
        self,
        source: Size,
        scales: Sequence[int],
        aspect: Fraction = Fraction(1),
        multiple: int = 1,
        on_its_side: bool = False,
    ) -> Sizing:
        """How a model that comes at `scales` takes a picture to this target.

        aspect: a pixel's width over its height. A box makes pixels square; a scale keeps them.
        multiple: of which both sides must be, unless the scale is whole.
        on_its_side: the picture is stored turned by a quarter from how it is shown.
        """
        if self.box is None:
            scale = self.scale or max(scales)
            step = 1 if isinstance(scale, int) else multiple
            width, height = (
                max(math.floor(side * scale / step + 0.5), 1) * step for side in source
            )
            needed = Fraction(str(scale))
        else:
            shown = source[0] * aspect, Fraction(source[1])
            turned = shown[0] < shown[1] if self.turns else on_its_side
            width, height = _fitted(shown, self.box[::-1] if turned else self.box, multiple)
            needed = max(Fraction(width, source[0]), Fraction(height, source[1]))
        check_output_size(height, width)
        # A picture that fills its box needs no network, unless cleaning is all that the model does.
        large_enough = self.box is not None and needed <= 1 and max(scales) > 1
        sizing = Sizing(
            source, () if large_enough else passes_to(needed, scales), Size(width, height)
        )
        check_output_size(*sizing.enlarged[::-1])
        return sizing


def passes_to(needed: Fraction | float, scales: Sequence[int]) -> tuple[int, ...]:
    """The cheapest passes that are enough, or that leave little for Lanczos to enlarge.

    The smallest scale goes first. That is less work, and it is also nearer the truth.
    """
    if max(scales) == 1 and needed > 1:
        raise ValueError(
            "this model cleans at scale 1 and cannot enlarge: leave scale and size out"
        )
    least = needed / LARGEST_REMAINDER
    count = next(count for count in itertools.count(1) if max(scales) ** count >= least)

    def rank(chain: tuple[int, ...]) -> tuple[int, Fraction | float, int]:
        work = sum(math.prod(chain[:index]) ** 2 for index in range(count))
        return work, max(needed - math.prod(chain), 0), math.prod(chain)

    chains = itertools.combinations_with_replacement(sorted(scales), count)
    return min((chain for chain in chains if math.prod(chain) >= least), key=rank)


def _parse_size(size: Box | str) -> Target:
    sides = size if isinstance(size, tuple | list) else [size]
    match = _BOX.fullmatch("x".join("" if side is None else str(side) for side in sides).strip())
    if match is None or not any(match.groups()):
        raise ValueError(
            f"size must be a width and a height, such as 1920x1080, or 1920x, x1080 or 1080p, "
            f"not {size!r}"
        )
    width, height, lines = (int(side or 0) for side in match.groups())
    if lines:
        return Target(box=(2 * round(lines * 16 / 9 / 2), lines), turns=True)
    return Target(box=(width or None, height or None))


def _fitted(shown: tuple[Fraction, Fraction], box: Box, multiple: int) -> Size:
    zoom = min(limit / side for side, limit in zip(shown, box, strict=True) if limit)
    width, height = (
        max(min(round(side * zoom / multiple), (limit or 2**62) // multiple), 1) * multiple
        for side, limit in zip(shown, box, strict=True)
    )
    return Size(width, height)
