"""Makes a result in rectangles or bands, each from only the input that it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from armcuda import progress
from armcuda.images import views
from armcuda.images.copying import fade_in
from armcuda.images.lanczos import resize
from armcuda.images.tiles import Rectangle, Tile
from armcuda.images.views import Image
from armcuda.passes import Passes
from armcuda.runner import Routing

# A band's enlargement takes about this much memory. Each band pays for its context again.
BAND_BYTES = 2**26


def band_boxes(passes: Passes, source: Image) -> list[Rectangle]:
    (width, height), count = passes.sizing.result, 1
    is_guest = passes.placement.guest is not None
    if passes.runners and not (is_guest and views.is_tensor(source.pixels)):
        size = passes.sizing.enlarged.area * source.pixels.shape[2] * source.pixels.itemsize
        size //= 2 if is_guest else 1  # taller bands, as the rows that they share cost more
        halo = sum(runner.halo(source) for runner in passes.runners)
        count = max(min(-(-size // BAND_BYTES), source.size.height // (2 * halo), height), 1)
    # On the borders of patches, so that at a whole scale no patch is made twice.
    step = passes.runners[0].model.patch * height / source.size.height if count > 1 else 1
    tops = {round(round(height * index / count / step) * step) for index in range(count)}
    return [Rectangle(0, top, width, end) for top, end in pairwise(sorted({*tops, height}))]


def run_bands(
    passes: Passes,
    source: Image,
    boxes: list[Rectangle],
    routings: Sequence[Routing],
    target: Image | None = None,
) -> Iterator[Image]:
    """Each band goes into its rows of `target`, or into new memory."""
    first, runner, detect_grey = routings[0], passes.runners[0], may_be_grey(source)
    if first.branches is None:
        branches = runner.planner.branches(first.dial, runner.routed_part(source))
        routings = [replace(first, branches=branches), *routings[1:]]
    # A guest may pool over its tile, so its bands are blended as its tiles are.
    height, shared = passes.sizing.result.height, None
    fade = runner.model.context * height // source.size.height if passes.placement.guest else 0
    for index, own in enumerate(boxes):
        box = own._replace(bottom=min(own.bottom + fade, height))
        rows = target and Image(target.pixels[box.top : box.bottom], target.bgr)
        with progress.part(index / len(boxes), (index + 1) / len(boxes)):
            progress.report(0)
            band = run_tile(passes, source, box, routings, detect_grey, rows)
        if shared is not None:
            fade_in(band, shared)
        shared = band.pixels[own.size.height :].copy() if fade else None
        yield Image(band.pixels[: own.size.height], band.bgr)


def run_tile(
    passes: Passes,
    source: Image,
    box: Rectangle,
    routings: Sequence[Routing],
    detect_grey: bool,
    target: Image | None = None,
) -> Image:
    """A rectangle of the result. `target` is where to resize it to, if it must be resized."""
    halos = [runner.halo(source) for runner in passes.runners] or [0] * len(passes.sizing.scales)
    patch = math.lcm(*(runner.model.patch for runner in passes.runners))
    tile = Tile(passes.sizing, box, halos, patch, passes.wrap)
    routings = [
        replace(
            routing,
            branches=tile.patches_of(routing.branches, runner.model.patch),
            needed=needed,
        )
        for routing, runner, needed in zip(routings, passes.runners, tile.needed, strict=False)
    ]
    large = tile.crop(passes.run_passes(tile.read(source), None, routings, False, detect_grey))
    if passes.sizing.enlarged == passes.sizing.result:
        return large
    target, (rows, columns) = target or large.blank(box.size), tile.taps
    threads = passes.placement.thread_count
    resize(large, target, wrap=False, threads=threads, rows=rows, columns=columns)
    return target


def may_be_grey(whole: Image) -> bool:
    """A grey part of a colour picture must run as colour, like the parts beside it."""
    return whole.has_alpha or views.has_equal_channels(whole)
