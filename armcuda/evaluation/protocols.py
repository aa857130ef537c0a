"""The two ways to run a picture for a measurement: as users do, and as the ARM paper does."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.data.inputs import SMALLEST_INPUT
from armcuda.data.reduction import Levels
from armcuda.models.any_model import AnyModel
from armcuda.models.model import Model
from armcuda.networks.costs import PAPER_PATCH, paper_flops
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Branches

PAPER_STRIDE = 28
BATCH = 128  # patches, whose results are held at once


def flops_of(model: AnyModel) -> list[int]:
    """The paper's count for a patch of each branch. A guest's layers are unknown."""
    if isinstance(model, Model):
        return [paper_flops(model.graph, branch) for branch in range(model.branches)]
    return [2 * PAPER_PATCH**2 * model.multiply_adds(branch) for branch in range(model.branches)]


@dataclass(frozen=True)
class Run:
    result: Levels  # from the top left; it may leave out the right and the bottom
    branches: Branches
    cost: float
    seconds: float


class WholePictures:
    smallest_input = SMALLEST_INPUT

    def __init__(self, model: AnyModel, rule: str | None, machine: Machine) -> None:
        self.upscaler = machine.upscaler(model, rule)

    def run(self, small: Levels, dial: Dial) -> Run:
        plan = self.upscaler.plan(small, dial.eta, budget=dial.budget, branch=dial.branch)
        start = time.perf_counter()
        result = self.upscaler(small, dial.eta, budget=dial.budget, branch=dial.branch)
        return Run(result, plan.branches.astype(np.uint8), plan.cost, time.perf_counter() - start)


class PaperPatches:
    """Overlapping patches, each scored and run alone, routed by the paper's FLOPs."""

    smallest_input = PAPER_PATCH

    def __init__(self, model: AnyModel, rule: str | None, machine: Machine) -> None:
        self.upscaler = machine.upscaler(model, rule or "psnr")
        operator = model.tables.operator if model.tables else "laplacian"
        self._scorer = machine.upscaler(with_blank_tables(model, PAPER_PATCH, operator))
        flops = flops_of(model)
        self._shares = [count / flops[-1] for count in flops]

    def run(self, small: Levels, dial: Dial) -> Run:
        start = time.perf_counter()
        windows = sliding_window_view(small, (PAPER_PATCH, PAPER_PATCH, 3))
        patches = windows[::PAPER_STRIDE, ::PAPER_STRIDE, 0]
        branches = self._route(patches, dial)
        scale = self.upscaler.model.scale
        side, stride = PAPER_PATCH * scale, PAPER_STRIDE * scale
        height, width = ((count - 1) * stride + side for count in branches.shape)
        total = np.zeros((height, width, 3), np.uint16)
        for branch in np.unique(branches).tolist():
            places = np.argwhere(branches == branch)
            for batch in np.split(places, range(BATCH, len(places), BATCH)):
                results = self.upscaler(patches[*batch.T], branch=branch)
                for (top, left), each in zip((batch * stride).tolist(), results, strict=True):
                    total[top : top + side, left : left + side] += each
        result = _mean_of_overlaps(total, side, stride)
        work = np.take(self.upscaler.model.costs, branches).sum() * side**2 / (height * width)
        return Run(result, branches, float(work), time.perf_counter() - start)

    def _route(self, patches: Levels, dial: Dial) -> Branches:
        rows, columns = patches.shape[:2]
        if dial.budget is not None:
            raise ValueError("the paper's protocol has no budget: give --eta or --branch")
        if dial.eta is None:
            branch = self.upscaler.plan(patches[0, 0], branch=dial.branch).branches[0, 0]
            return np.full((rows, columns), branch, np.uint8)
        side_by_side = patches.swapaxes(1, 2).reshape(rows * PAPER_PATCH, -1, 3)
        tables = self.upscaler.planner.tables
        bins = tables.bin_of(self._scorer.edge_scores(side_by_side))
        return tables.branch_of_bin(self.upscaler.rule, dial.eta, self._shares)[bins]


def _mean_of_overlaps(total: NDArray[np.uint16], side: int, stride: int) -> Levels:
    """Each pixel is the sum of one, two or four patches. Halves round up."""
    down, across = (np.full(size, 2, np.uint16) for size in total.shape[:2])
    for weights in (down, across):
        for start in range(stride, len(weights) - side + 1, stride):
            weights[start : start + side - stride] = 1
    weights_of_row = {weight: (weight * across).repeat(3).reshape(-1, 3) for weight in (1, 2)}
    result = np.empty(total.shape, np.uint8)
    for row, sums, weight in zip(result, total, down.tolist(), strict=True):
        row[...] = (sums * weights_of_row[weight] + 2) >> 2
    return result


Protocol = WholePictures | PaperPatches
PROTOCOLS: dict[str, type[Protocol]] = {"whole": WholePictures, "paper": PaperPatches}
