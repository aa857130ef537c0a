"""Turns a dial and edge scores into one branch for each patch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import ByBin, ByPatch, OneBranch, Route, branch_of_patch, patch_grid
from armcuda.engines.scores import edge_scores
from armcuda.images.views import Image
from armcuda.models.any_model import AnyModel
from armcuda.models.tables import RULES, Tables
from armcuda.native import finish
from armcuda.routing.dial import Dial

Scores = NDArray[np.int32]
Branches = NDArray[np.uint8]

UNCALIBRATED_BINS, UNCALIBRATED_TOP_SCORE = 64, 256


@dataclass(frozen=True, eq=False)
class Plan:
    """For a batch, `branches` and `cost` are arrays with a leading axis."""

    branches: NDArray[np.int64]  # [rows, columns]
    patch: int  # the side of a patch, in input pixels
    cost: Any  # the share of the widest branch's work on the whole image, context included


class Switch(NamedTuple):
    """A bin's move to a wider branch."""

    eta: float  # above which it is made
    bin: int
    branch: int


def switches(costs: Sequence[float], quality: NDArray[np.float64]) -> list[Switch]:
    """The switches that a rising `eta` makes in a table `[branch, bin]`, in order."""
    return [Switch(1 / gain, bin, branch) for bin, branch, gain in _cpu.switches(costs, quality)]


class Planner:
    """`most_branches` lets `branch=` go beyond this model's widest, which then serves for it."""

    def __init__(
        self,
        model: AnyModel,
        rule: str | None = None,
        most_branches: int = 0,
        threads: int | None = None,
    ) -> None:
        if rule and model.tables and rule not in model.tables.quality:
            raise ValueError(
                f"this model has no {rule} table: leave rule out, or run `armcuda calibrate`"
            )
        self.model, self.patch, self._threads = model, model.patch, threads
        self._most_branches = max(most_branches, model.branches)
        self.rule = rule or (model.tables.default_rule if model.tables else RULES[0])
        self._last_lookup: tuple[float, OneBranch | ByBin] = math.nan, OneBranch(0)
        layer_costs = [model.layer_costs(branch) for branch in range(model.branches)]
        self._native = _cpu.Planner(layer_costs, model.fold)

    @cached_property
    def tables(self) -> Tables:
        """The model's own, or ones that take more work to help more where there is more detail."""
        if self.model.tables is not None:
            return self.model.tables
        quality: NDArray[np.float64] = np.outer(
            np.sqrt(self.model.costs), np.arange(1.0, UNCALIBRATED_BINS + 1)
        )
        by_rule, etas = {self.rule: quality}, {self.rule: math.inf}
        return Tables("laplacian", self.patch, 0, UNCALIBRATED_TOP_SCORE, by_rule, etas)

    def scores(self, image: Image) -> Scores:
        return edge_scores(image, self.patch, self.tables.operator, self._threads)

    def needs_scores(self, dial: Dial) -> bool:
        """Also refuses a dial that this model does not take."""
        return dial.budget is not None or isinstance(self._by_table(dial), ByBin)

    def route(self, dial: Dial, image: Image, scores: Scores | None = None) -> Route:
        """Only a budget needs scores here. For `eta`, an engine on a GPU takes them itself."""
        if dial.budget is None:
            return self._by_table(dial)
        scores = self.scores(image) if scores is None else scores
        return ByPatch(self.spend(scores, image.shape, dial.budget))

    def branches(self, dial: Dial, image: Image, scores: Scores | None = None) -> Branches:
        """The route spelled out for each patch. `scores` stand in for the image's own."""
        route = self.route(dial, image, scores)
        if isinstance(route, ByBin) and scores is not None:
            return route.branch_of_bin[self.tables.bin_of(scores)]
        return branch_of_patch(route, self.model, image, self._threads)

    def grid(self, shape: tuple[int, int]) -> tuple[int, int]:
        return patch_grid(shape, self.patch)

    def spend(self, scores: Scores, shape: tuple[int, int], budget: float) -> Branches:
        tables = self.tables
        quality = tables.quality[self.rule]
        job = self._native.spending(
            *shape, tables.patch, scores, tables.bins, quality, float(budget)
        )
        return finish(job)

    def cost(self, branches: Branches, shape: tuple[int, int]) -> float:
        return float(finish(self._native.costing(*shape, self.patch, branches)))

    def _by_table(self, dial: Dial) -> OneBranch | ByBin:
        if dial.branch is not None:
            most, count = self._most_branches, self.model.branches
            if not -most <= dial.branch < most:
                raise ValueError(
                    f"branch must be 0 to {most - 1}, or -1 for the widest, not {dial.branch}"
                )
            return OneBranch(min(max(int(dial.branch), -count), count - 1) % count)
        if dial.eta is not None and 0 < dial.eta < math.inf and self.model.tables is None:
            raise ValueError(
                "this model has no look-up tables, which eta needs: give a budget instead, run "
                "`armcuda calibrate`, or put its .state file beside an ARM authors' checkpoint"
            )
        eta = self.tables.default_eta[self.rule] if dial.eta is None else float(dial.eta)
        last_eta, route = self._last_lookup  # most callers keep to one eta
        if eta != last_eta:
            by_bin = self.tables.branch_of_bin(self.rule, eta, self.model.costs)
            route = ByBin(by_bin) if np.ptp(by_bin) else OneBranch(int(by_bin[0]))
            self._last_lookup = eta, route
        return route
