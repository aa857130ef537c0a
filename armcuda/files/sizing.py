"""Which scales take a picture to the size that was asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement

from armcuda.files.settings import Size
from armcuda.inference.images import check_output_size
from armcuda.inference.sizing import Sizing as Sizing


def choose_sizing(
    source: Size, aspect: Fraction, box: Size | None, scales: Sequence[int], multiple: int = 1
) -> Sizing:
    """`aspect` is a pixel's width over its height. Without a box, `scales` has one entry."""
    width, height = source
    if box is None:
        sizing = Sizing(source, (scales[0],), (width * scales[0], height * scales[0]))
    else:
        zoom = min(box[0] / (width * aspect), Fraction(box[1], height))
        across, down = (
            max(min(round(exact / multiple), limit // multiple), 1) * multiple
            for exact, limit in ((width * aspect * zoom, box[0]), (height * zoom, box[1]))
        )
        check_output_size(down, across)
        needed = max(Fraction(across, width), Fraction(down, height))
        sizing = Sizing(source, _passes(needed, scales), (across, down))
    check_output_size(*sizing.enlarged[::-1])
    return sizing


def show_size(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def _passes(needed: Fraction, scales: Sequence[int]) -> tuple[int, ...]:
    """The fewest passes that are enough, and of those the smallest product, largest first."""
    count = 0
    while max(scales) ** count < needed:
        count += 1
    chains = combinations_with_replacement(sorted(scales, reverse=True), count)
    return min((chain for chain in chains if math.prod(chain) >= needed), key=math.prod)
