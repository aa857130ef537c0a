"""Turns a dial and edge scores into one branch for each patch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import ByBin, ByPatch, OneBranch, Route, branch_of_patch, patch_grid
from armcuda.images.views import Shape
from armcuda.models.model import Model
from armcuda.models.tables import RULES, Tables
from armcuda.networks.costs import halos, layer_multiply_adds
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

    def __init__(self, model: Model, rule: str | None = None, most_branches: int = 0) -> None:
        if rule is not None and rule not in RULES:
            raise ValueError(f"rule must be one of {RULES}, not {rule!r}")
        if rule and model.tables and rule not in model.tables.quality:
            raise ValueError(
                f"this model has no {rule} table: leave rule out, or run `armcuda calibrate`"
            )
        self._model, self.patch = model, model.patch
        self._most_branches = max(most_branches, model.graph.branches)
        self.rule = rule or (model.tables.default_rule if model.tables else RULES[0])
        layer_costs = map(self._layer_costs, range(1, model.graph.branches))
        self._native = _cpu.Planner([[], *layer_costs], model.graph.fold)

    @cached_property
    def tables(self) -> Tables:
        """The model's own, or ones that take more work to help more where there is more detail."""
        if self._model.tables is not None:
            return self._model.tables
        quality: NDArray[np.float64] = np.outer(
            np.sqrt(self._model.costs), np.arange(1.0, UNCALIBRATED_BINS + 1)
        )
        by_rule, etas = {self.rule: quality}, {self.rule: math.inf}
        return Tables("laplacian", self.patch, 0, UNCALIBRATED_TOP_SCORE, by_rule, etas)

    def route(self, dial: Dial, shape: Shape, scores: Callable[[], Scores]) -> Route:
        """Asks for the scores only if the host needs them."""
        if dial.branch is not None:
            most, count = self._most_branches, self._model.graph.branches
            if not -most <= dial.branch < most:
                raise ValueError(
                    f"branch must be 0 to {most - 1}, or -1 for the widest, not {dial.branch}"
                )
            return OneBranch(min(max(int(dial.branch), -count), count - 1) % count)
        if dial.budget is not None:
            return ByPatch(self.spend(scores(), shape, dial.budget))
        if dial.eta is not None and 0 < dial.eta < math.inf and self._model.tables is None:
            raise ValueError(
                "this model has no look-up tables, which eta needs: give a budget instead, run "
                "`armcuda calibrate`, or put its .state file beside an ARM authors' checkpoint"
            )
        eta = self.tables.default_eta[self.rule] if dial.eta is None else float(dial.eta)
        branch_of_bin = self.tables.branch_of_bin(self.rule, eta, self._model.costs)
        return ByBin(branch_of_bin) if np.ptp(branch_of_bin) else OneBranch(int(branch_of_bin[0]))

    def branches(self, dial: Dial, shape: Shape, scores: Callable[[], Scores]) -> Branches:
        route = self.route(dial, shape, scores)
        return branch_of_patch(route, self._model, shape, lambda _patch, _operator: scores())

    def grid(self, shape: Shape) -> tuple[int, int]:
        return patch_grid(shape, self.patch)

    def spend(self, scores: Scores, shape: Shape, budget: float) -> Branches:
        tables = self.tables
        quality = tables.quality[self.rule]
        return self._native.spend(*shape, tables.patch, scores, tables.bins, quality, float(budget))

    def cost(self, branches: Branches, shape: Shape) -> float:
        return self._native.cost(*shape, self._model.patch, branches)

    def _layer_costs(self, branch: int) -> list[tuple[int, int, float]]:
        graph = self._model.graph
        work: Counter[tuple[int, int]] = Counter()
        for layer, halo in zip(graph.layers, halos(graph, self._model.context), strict=True):
            work[layer.zoom, halo] += layer_multiply_adds(graph, layer, branch)
        return [(zoom, halo, float(amount)) for (zoom, halo), amount in work.items()]
