"""Frames of one video, with steady routing, reuse of what has not changed, and a deadline."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from armcuda import kinds
from armcuda.chain import Chain
from armcuda.compilation import never_traced
from armcuda.engines.engine import UNCHANGED, ByPatch, Engine, Route
from armcuda.images.views import Image, Shape, Size
from armcuda.kinds import AnyImage
from armcuda.models.defaults import Content
from armcuda.networks.costs import multiply_adds
from armcuda.reuse import Reuse
from armcuda.routing.deadline import DeadlineController, start_timer
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan
from armcuda.routing.steadying import SteadyPlanner
from armcuda.runner import Painter, Runner


@dataclass
class Orders:
    """What a stream tells its painters before each frame."""

    dial: Dial
    may_reuse: bool = False


class Work(NamedTuple):
    """Of one frame. Costs are shares of the widest branch on all of it."""

    planned: float
    done: float
    reused: float  # the share of patches


class StreamPainter(Painter):
    """Paints the same layer of frame after frame."""

    remembers = True

    def __init__(self, runner: Runner, orders: Orders) -> None:
        self.steady = steady = SteadyPlanner(runner.planner)
        super().__init__(lambda shape, scores: steady.route(orders.dial, shape, scores))
        self._runner, self._orders, self._reuse = runner, orders, Reuse(runner)
        self._shape: Shape = (1, 1)
        self._planned = self._done = np.zeros((1, 1), np.uint8)

    @cached_property
    def for_alpha(self) -> Painter:
        return StreamPainter(self._runner, self._orders)

    def paint(self, engine: Engine, source: Image, target: Image, route: Route) -> None:
        assert isinstance(route, ByPatch)
        self._shape = source.shape
        self._planned = self._done = route.branches
        if self._orders.may_reuse:
            self._done = self._reuse.upscale(engine, source, target, route.branches)
        else:
            engine.upscale(source, target, route)

    def work(self) -> Work:
        cost, reused = self._runner.planner.cost, np.count_nonzero(self._done != self._planned)
        planned = cost(self._planned, self._shape)
        if not reused:
            return Work(planned, planned, 0.0)
        needed = np.count_nonzero(self._planned != UNCHANGED)
        return Work(planned, cost(self._done, self._shape), float(reused / needed))


class Stream:
    """Made by `Upscaler.stream`. It remembers the last frame: use one for each video."""

    def __init__(
        self, chain_for: Callable[[Size, Content], Chain], dial: Dial, reuse: bool = True
    ) -> None:
        self._chain_for, self._dial, self._orders = chain_for, dial, Orders(dial)
        self._frame_kind: object = None
        self._painters: list[StreamPainter] = []
        self._reuses, self._warned = reuse, False

    @property
    def plan(self) -> Plan | None:
        """The routing of the last frame, in its first pass."""
        return self._painters[0].steady.last_plan() if self._painters else None

    @property
    def reused(self) -> float:
        """The share of the last frame's patches that were taken from the frame before."""
        return self._painters[0].work().reused if self._painters else 0.0

    @never_traced
    def __call__(
        self, frame: AnyImage, *, out: AnyImage | None = None, check: bool = True
    ) -> AnyImage:
        self._follow(frame)
        controller, orders = self._controller, self._orders
        # The torch backend works on whole images, and gradients could not pass an earlier result.
        orders.may_reuse = self._reuses and self._chain.placement.backend == "native"
        if controller is not None:
            orders.dial = Dial(budget=controller.budget)
            orders.may_reuse &= controller.has_settled
            elapsed_ms = start_timer(self._device)
        result: AnyImage = self._enlarge(frame, self._painters, out, check)
        if controller is not None:
            self._learn(controller, elapsed_ms())
        return result

    def _follow(self, frame: Any) -> None:
        """Starts afresh on a frame of another kind."""
        size, content = kinds.describe(frame, moving=True)
        if getattr(frame, "ndim", None) == 4 and len(frame) != 1:
            raise ValueError(f"a stream takes one frame at a time, not a batch of {len(frame)}")
        kind = size, content, kinds.format_of(frame)
        if kind != self._frame_kind:
            self._chain = self._chain_for(size, content)
            self._enlarge = kinds.enlarger(frame, self._chain)
            self._painters = [StreamPainter(runner, self._orders) for runner in self._chain.runners]
            self._device = self._chain.placement.device_for(frame)
            self._controller: DeadlineController | None = None
            if self._dial.deadline_ms is not None and self._painters:
                graph = self._chain.runners[0].model.graph
                work = multiply_adds(graph, graph.branches - 1)
                self._controller = DeadlineController(float(self._dial.deadline_ms), work)
            self._frame_kind = kind

    def _learn(self, controller: DeadlineController, milliseconds: float) -> None:
        areas = np.cumprod([1, *self._chain.sizing.scales[:-1]]) ** 2
        work = [painter.work() for painter in self._painters]
        planned, done, reused = np.average(work, 0, areas)
        controller.record_partial(planned, done, reused, milliseconds)
        if controller.out_of_reach and not self._warned:
            self._warned = True
            warnings.warn(
                f"not even interpolation makes this frame in {self._dial.deadline_ms} ms: "
                "frames are interpolated, and late",
                RuntimeWarning,
                stacklevel=4,
            )
