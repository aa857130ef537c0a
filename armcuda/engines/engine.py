"""What all engines have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.scores import edge_scores
from armcuda.images.views import Image
from armcuda.models.any_model import AnyModel

# In `ByPatch`, a patch whose pixels the engine leaves as they are in `out`.
UNCHANGED = 255


@dataclass(frozen=True)
class OneBranch:
    branch: int


@dataclass(frozen=True)
class ByBin:
    """The engine scores each patch with the model's tables and looks its branch up."""

    branch_of_bin: NDArray[np.uint8]


@dataclass(frozen=True)
class ByPatch:
    branches: NDArray[np.uint8]  # [rows, columns]


Route = OneBranch | ByBin | ByPatch


def patch_grid(shape: tuple[int, int], patch: int) -> tuple[int, int]:
    """Rows and columns of patches, partial ones included."""
    return -(-shape[0] // patch), -(-shape[1] // patch)


def branch_of_patch(
    route: Route, model: AnyModel, image: Image, threads: int | None = None
) -> NDArray[np.uint8]:
    """A route spelled out on the host."""
    if isinstance(route, OneBranch):
        return np.full(patch_grid(image.shape, model.patch), route.branch, np.uint8)
    if isinstance(route, ByBin):
        tables = model.tables
        assert tables is not None
        scores = edge_scores(image, tables.patch, tables.operator, threads)
        return route.branch_of_bin[tables.bin_of(scores)]
    return route.branches


class Engine(Protocol):
    """Runs one model on checked images of 1 or 3 channels that are on the engine's device."""

    def upscale(self, image: Image, out: Image, route: Route) -> None: ...
