"""The result tinted by the branch that made each patch."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from armcuda.images.size import Size
from armcuda.images.views import FULL_SCALE, Pixels
from armcuda.routing.planner import Plan

STRENGTH = 0.4
# The colours of the ARM paper's figure 10.
GREEN, BLUE, YELLOW, RED = (0, 255, 0), (0, 0, 255), (255, 255, 0), (255, 0, 0)
LEGEND = "green is interpolated; blue, yellow and red are ever wider branches"


def tinted(result: Pixels, plan: Plan, source: Size, branches: int) -> NDArray[np.uint8]:
    """8-bit RGB of the result's size. With no network, `branches` is 0 and nothing is tinted."""
    colours = 3 if result.shape[2] >= 3 else 1
    picture = np.empty((*result.shape[:2], 3), np.uint8)
    to_bytes = np.float32(255 / FULL_SCALE.get(result.dtype.name, 1))
    patch_rows, patch_columns = (
        (2 * np.arange(after) + 1) * before // (2 * after * plan.patch)
        for before, after in zip(source.shape, result.shape[:2], strict=True)
    )
    tints, strength = branch_tints(max(branches, 2)), STRENGTH if branches else 0
    for row, owners in enumerate(plan.branches):
        rows = slice(*np.searchsorted(patch_rows, [row, row + 1]))
        seen = result[rows, :, :colours] * to_bytes
        picture[rows] = seen + strength * (tints[owners[patch_columns]] - seen) + 0.5
    return picture


def branch_tints(branches: int) -> NDArray[np.float32]:
    """With more than three networks, the colours between these are mixed."""
    places = np.linspace(2, 0, branches - 1)[::-1]
    ramps = [np.interp(places, range(3), levels) for levels in zip(BLUE, YELLOW, RED, strict=True)]
    return np.array([GREEN, *np.transpose(ramps)], np.float32)
