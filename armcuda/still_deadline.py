"""A deadline for a still picture, which has no earlier frames to learn the machine's speed from."""

from __future__ import annotations

import math
import warnings
from functools import cache

import numpy as np

from armcuda.chain import Chain
from armcuda.images.sizing import Sizing
from armcuda.networks.costs import multiply_adds
from armcuda.routing.deadline import affordable_budget, rate_of, start_timer
from armcuda.routing.dial import Dial
from armcuda.runner import Runner

# A sample takes the network about this many multiply-adds, within these sides.
SAMPLE_WORK, SAMPLE_SIDES = 4e9, (32, 256)
TIMINGS = 3


class StillDeadline:
    """Times each model once, on a small sample."""

    def __init__(self, deadline_ms: float) -> None:
        self._deadline, self._ms_per_pixel = deadline_ms, cache(_ms_per_pixel)

    def dial(self, chain: Chain) -> Dial:
        floor = rate = 0.0
        pixels = math.prod(chain.sizing.source)
        for runner in chain.runners:
            interpolation, network = (self._ms_per_pixel(runner, branch) for branch in (0, -1))
            floor += pixels * interpolation
            rate += pixels * rate_of(1, network, interpolation)
            pixels *= runner.model.scale**2
        if floor > self._deadline:
            warnings.warn("not even interpolation meets the deadline: interpolating", stacklevel=1)
        return Dial(budget=affordable_budget(floor, rate, self._deadline) if rate else 0)


def _ms_per_pixel(runner: Runner, branch: int) -> float:
    graph = runner.model.graph
    work = multiply_adds(graph, branch % graph.branches)
    side = int(np.clip(math.sqrt(SAMPLE_WORK / max(work, 1)), *SAMPLE_SIDES))
    sample = np.tile(np.array([100, 128, 150], np.uint8), (side, side, 1))
    sizing = Sizing((side, side), (graph.scale,), (side * graph.scale,) * 2)
    chain, times = Chain(sizing, (runner,), runner.placement), []
    for _ in range(TIMINGS):
        elapsed_ms = start_timer(runner.placement.device_for(sample))
        chain.enlarge(sample, chain.painters(Dial(branch=branch)))
        times.append(elapsed_ms())
    return min(times) / side**2
