"""What a stream remembers of its last frame."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armcuda.engines.engine import UNCHANGED, ByPatch, Route
from armcuda.images.adapters import Adapter
from armcuda.images.layers import Layer
from armcuda.images.views import Image
from armcuda.routing.planner import Planner
from armcuda.routing.reuse import Reuse
from armcuda.routing.steadying import SteadyPlanner


class Work(NamedTuple):
    """Of one frame. Costs are shares of the widest branch on all of it."""

    planned: float
    done: float
    reused: float  # the share of patches


class LayerHistory:
    """Of the colour or the alpha, in one pass."""

    def __init__(self, planner: Planner, threads: int) -> None:
        self.steady = SteadyPlanner(planner)
        self._planner, self._reuse = planner, Reuse(planner.model, threads)
        self._shape = 1, 1
        self._planned = self._done = np.zeros((1, 1), np.uint8)

    @contextmanager
    def frame(self, layer: Layer, route: Route, reuse: bool) -> Iterator[tuple[Image, Route]]:
        """Yields where the engine is to write, and the patches that are left for it to make."""
        assert isinstance(route, ByPatch)
        source, target, planned = layer.source, layer.target, route.branches
        whole = nullcontext((target, planned))
        with self._reuse.frame(source, target, planned) if reuse else whole as (out, left):
            self._shape, self._planned, self._done = source.shape, planned, left
            yield out, ByPatch(left)

    def work(self) -> Work:
        cost, reused = self._planner.cost, np.count_nonzero(self._done != self._planned)
        planned = cost(self._planned, self._shape)
        if not reused:
            return Work(planned, planned, 0.0)
        needed = np.count_nonzero(self._planned != UNCHANGED)
        return Work(planned, cost(self._done, self._shape), float(reused / needed))


@dataclass(frozen=True)
class History:
    adapter: Adapter  # it keeps its buffers from frame to frame
    passes: list[dict[str, LayerHistory]]  # by layer
