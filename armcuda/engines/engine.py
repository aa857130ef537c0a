"""What the CPU, CUDA and torch engines have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from armcuda.images.views import Image, Shape
from armcuda.models.model import Model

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


def patch_grid(shape: Shape, patch: int) -> tuple[int, int]:
    """Rows and columns of patches, partial ones included."""
    return -(-shape[0] // patch), -(-shape[1] // patch)


def branch_of_patch(
    route: Route,
    model: Model,
    shape: Shape,
    scores: Callable[[int, str], NDArray[np.int32]],
) -> NDArray[np.uint8]:
    """A route spelled out on the host. Only `ByBin` asks for `scores(patch, operator)`."""
    if isinstance(route, OneBranch):
        return np.full(patch_grid(shape, model.patch), route.branch, np.uint8)
    if isinstance(route, ByBin):
        tables = model.tables
        assert tables is not None
        return route.branch_of_bin[tables.bin_of(scores(tables.patch, tables.operator))]
    return route.branches


class Engine(Protocol):
    """Runs one model on checked images of 1 or 3 channels that are on the engine's device."""

    def value_range(self, image: Image) -> tuple[float, float]:
        """The lowest and highest sample, or NaN if there is one. Takes alpha too."""

    def edge_scores(self, image: Image, patch: int, operator: str) -> NDArray[np.int32]:
        """Each patch's score, in `SCORE_UNIT`s, on the host."""

    def upscale(self, image: Image, out: Image, route: Route) -> None: ...
