"""The look-up tables that predict each branch's quality from a patch's edge score."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.images.scores import OPERATORS as OPERATORS

RULES = ("mse", "psnr")  # the first that a model has is its default
PATCHES = tuple(range(8, 65, 8))
MAX_BINS = 256
SCORE_UNIT = 1024  # an engine's integer score counts this many to a grey level


@dataclass(frozen=True, eq=False)
class Tables:
    """`quality[rule][branch, bin]`, in dB, over equal bins of scores from `low` to `high`."""

    operator: str
    patch: int
    low: float
    high: float
    quality: dict[str, NDArray[np.float64]]
    default_eta: dict[str, float]

    def __post_init__(self) -> None:
        shapes = {table.shape for table in self.quality.values()}
        checks = {
            f"the operator must be one of {OPERATORS}": self.operator in OPERATORS,
            f"the patch must be one of {PATCHES}": type(self.patch) is int
            and self.patch in PATCHES,
            "the scores must rise within 0 to 256": 0 <= self.low < self.high <= 256,
            f"the rules must be among {RULES}": bool(self.quality) and {*self.quality} <= {*RULES},
            f"the tables need one shape, with 1 to {MAX_BINS} bins": len(shapes) == 1
            and all(len(shape) == 2 and 1 <= shape[1] <= MAX_BINS for shape in shapes),
            "the tables must be finite": all(np.isfinite(t).all() for t in self.quality.values()),
            "each rule needs a default eta of 0 or more": {*self.default_eta} == {*self.quality}
            and all(eta >= 0 for eta in self.default_eta.values()),
        }
        for complaint, holds in checks.items():
            if not holds:
                raise ValueError(f"invalid tables: {complaint}")

    def stored(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """The tensors and the description that a model file holds."""
        # JSON has no infinity.
        etas = {rule: None if math.isinf(eta) else eta for rule, eta in self.default_eta.items()}
        fields = {name: getattr(self, name) for name in ("operator", "patch", "low", "high")}
        tensors = {f"tables/{rule}": table for rule, table in self.quality.items()}
        return tensors, fields | {"default_eta": etas}

    @staticmethod
    def from_stored(
        tensors: dict[str, NDArray[Any]], fields: dict[str, Any] | None
    ) -> Tables | None:
        if fields is None:
            return None
        etas = fields["default_eta"]
        return Tables(
            fields["operator"],
            fields["patch"],
            fields["low"],
            fields["high"],
            {rule: tensors[f"tables/{rule}"] for rule in RULES if f"tables/{rule}" in tensors},
            {rule: math.inf if eta is None else eta for rule, eta in etas.items()},
        )

    @property
    def default_rule(self) -> str:
        return next(rule for rule in RULES if rule in self.quality)

    @property
    def bins(self) -> tuple[int, int, int]:
        """Low, high and count, as `Bins` in `csrc/core/edge_score.h` has them."""
        low = round(self.low * SCORE_UNIT)
        count = self.quality[self.default_rule].shape[1]
        return low, max(round(self.high * SCORE_UNIT), low + 1), count

    def bin_of(self, scores: NDArray[np.int32]) -> NDArray[np.int32]:
        low, high, count = self.bins
        return np.asarray(((scores - low) * count // (high - low)).clip(0, count - 1), np.int32)

    def branch_of_bin(self, rule: str, eta: float, costs: Sequence[float]) -> NDArray[np.uint8]:
        """The branch with the largest `eta * quality - cost`; ties go to the cheaper."""
        quality = self.quality[rule]
        if math.isinf(eta):
            return np.asarray(quality.argmax(0), np.uint8)
        # Measured from each bin's best, a huge eta cannot overflow or drown the costs.
        with np.errstate(over="ignore"):
            worth = eta * (quality - quality.max(0)) - np.asarray(costs)[:, None]
        return np.asarray(worth.argmax(0), np.uint8)
