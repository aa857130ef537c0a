"""How much context a network needs to leave no seams."""

from __future__ import annotations

import bisect
import heapq
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import detail, psnr
from armcuda.data.reduction import Levels
from armcuda.models.model import Model
from armcuda.networks.costs import receptive_radius

DEEP_RADIUS = 16  # a network that sees no further gets all the context that it sees
RIM = 2  # input pixels along a border between branches, where nothing is promised
SEAMLESS = 70.0  # dB from the whole picture's result: the 60 promised, and a margin
HARD_TILES = 3


def needed_context(
    model: Model, pictures: PictureFolder, inputs: Inputs, patch: int, machine: Machine
) -> int:
    """The least that leaves no seam around a lone patch of noise, or of the busiest pictures."""
    radius = receptive_radius(model.graph)
    if radius <= DEEP_RADIUS:
        return radius
    most = min(radius, max(model.context, 2 * DEEP_RADIUS))
    # A tile is one patch and rings of others, which must reach as far as any context tried.
    rings = math.ceil(most / patch)
    side = (2 * rings + 1) * patch
    hardest = heapq.nlargest(HARD_TILES, _busiest_tiles(pictures, inputs, side), key=detail)
    # Noise stands in for hard pictures, should the folder hold only soft ones.
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    tiles = [tile.astype(np.float32) / 255 for tile in (noise, *hardest)]
    branches = range(1, model.branches)
    machine = replace(machine, precision="fp32")  # rounding would count as a seam
    middle = slice((rings * patch + RIM) * model.scale, ((rings + 1) * patch - RIM) * model.scale)

    def lone_patches(context: int) -> Iterator[NDArray[np.float32]]:
        upscaler = machine.upscaler(
            with_blank_tables(replace(model, context=context), patch, "laplacian")
        )
        for branch in reversed(branches):
            plan = np.pad(np.full((1, 1), branch, np.uint8), rings)
            for tile in tiles:
                yield (255 * upscaler.run(tile, plan)[middle, middle]).round()

    wanted = list(lone_patches(most))

    def seamless(context: int) -> bool:
        pairs = zip(lone_patches(context), wanted, strict=True)
        return all(psnr(got, whole) >= SEAMLESS for got, whole in pairs)

    return bisect.bisect_left(range(most), True, key=seamless)


def _busiest_tiles(pictures: PictureFolder, inputs: Inputs, side: int) -> Iterator[Levels]:
    whole = replace(inputs, teacher=None, window=None)
    for example in pictures:
        small = next(whole.of(example, pictures.scale)).small
        lacking = [(0, max(side - size, 0)) for size in small.shape[:2]]
        small = np.pad(small, [*lacking, (0, 0)], "symmetric")
        tops, lefts = (range(0, size - side + 1, side // 3) for size in small.shape[:2])
        tiles = (small[top : top + side, left : left + side] for top in tops for left in lefts)
        yield max(tiles, key=detail).copy()
