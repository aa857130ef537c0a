"""How much context a network needs to leave no seams."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import detail, psnr
from armcuda.data.reduction import Levels
from armcuda.inference.engine import ByPatch, Route
from armcuda.models.model import Model
from armcuda.networks.costs import receptive_radius

DEEP_RADIUS = 16  # a network that sees no further gets all the context that it sees
RIM = 2  # input pixels along a border between branches, where nothing is promised
# The least PSNR for a deep network, and the most grey levels for any other.
PROMISED = (60.0, 1.0)
WITH_MARGIN = (70.0, 0.3)  # for pictures harder than those measured
HARD_TILES = 3


def needed_context(
    model: Model, pictures: PictureFolder, inputs: Inputs, patch: int, machine: Machine
) -> int:
    radius = receptive_radius(model.graph)
    if radius <= min(DEEP_RADIUS, patch):
        return radius
    # A tile is one patch and rings of others, which must reach past any context that is tried.
    rings = 1 if radius <= patch else 2
    side = (2 * rings + 1) * patch
    hardest = heapq.nlargest(HARD_TILES, _busiest_tiles(pictures, inputs, side), key=detail)
    # Noise stands in for hard pictures, should the folder hold only soft ones.
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    tiles = [tile.astype(np.float32) / 255 for tile in (noise, *hardest)]
    branches = range(1, model.graph.branches)
    middle = slice((rings * patch + RIM) * model.scale, ((rings + 1) * patch - RIM) * model.scale)

    def middle_patches(context: int, alone: bool) -> Iterator[NDArray[np.float32]]:
        upscaler = machine.upscaler(with_blank_tables(model, patch, "laplacian", context))
        for branch in reversed(branches):
            grid = np.pad(np.full((1, 1), branch, np.uint8), rings, "constant" if alone else "edge")
            router = partial(_always, ByPatch(grid))
            for tile in tiles:
                yield 255 * upscaler.run(tile, router, None, False)[middle, middle]

    most = min(radius, patch)
    wanted = list(middle_patches(most, alone=False))

    def seamless(context: int, limits: tuple[float, float] = WITH_MARGIN) -> bool:
        pairs = zip(middle_patches(context, alone=True), wanted, strict=True)
        if radius > DEEP_RADIUS:
            return all(psnr(got.round(), whole.round()) >= limits[0] for got, whole in pairs)
        return all(np.abs(got - whole).max() <= limits[1] for got, whole in pairs)

    context = bisect.bisect_left(range(most), True, key=seamless)
    if context == most and not seamless(most, PROMISED):
        raise ValueError(
            f"this network sees {radius} pixels, and patches of {patch} would show seams: "
            "calibrate it with a larger --patch"
        )
    return context


def _busiest_tiles(pictures: PictureFolder, inputs: Inputs, side: int) -> Iterator[Levels]:
    for example in pictures:
        small = next(inputs.of(example, pictures.scale)).small
        lacking = [(0, max(side - size, 0)) for size in small.shape[:2]]
        small = np.pad(small, [*lacking, (0, 0)], "symmetric")
        tops, lefts = (range(0, size - side + 1, side // 3) for size in small.shape[:2])
        tiles = (small[top : top + side, left : left + side] for top in tops for left in lefts)
        yield max(tiles, key=detail).copy()


def _always(route: Route, *_: object) -> Route:
    return route
