"""Frames of one video, with steady routing, reuse of what has not changed, and a deadline."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from armcuda.inference import kinds
from armcuda.inference.chain import Chain
from armcuda.inference.compilation import never_traced
from armcuda.inference.deadline import DeadlineController, start_timer
from armcuda.inference.defaults import Content
from armcuda.inference.dial import Dial
from armcuda.inference.engine import UNCHANGED, ByPatch, Engine, Route
from armcuda.inference.images import Image, Shape, Size
from armcuda.inference.kinds import AnyImage
from armcuda.inference.planning import Plan, Scores
from armcuda.inference.reuse import Reuse
from armcuda.inference.runner import Painter, Runner
from armcuda.inference.steadying import SteadyPlanner


class StreamPainter(Painter):
    """Paints the same layer of frame after frame."""

    def __init__(self, runner: Runner, owner: StreamPainter | None = None) -> None:
        super().__init__(self._route)
        self.dial, self.may_reuse = Dial(), True  # for the next frame
        self.steady = SteadyPlanner(runner.planner)
        self._runner, self._settings, self._reuse = runner, owner or self, Reuse(runner)
        self._shape: Shape = (1, 1)
        self._planned = self._done = np.zeros((1, 1), np.uint8)

    @cached_property
    def for_alpha(self) -> Painter:
        return StreamPainter(self._runner, self)

    def paint(self, engine: Engine, source: Image, target: Image, route: Route) -> None:
        assert isinstance(route, ByPatch)
        self._shape = source.shape
        self._planned = self._done = route.branches
        if self._settings.may_reuse:
            self._done = self._reuse.upscale(engine, source, target, route.branches)
        else:
            engine.upscale(source, target, route)

    def work(self) -> tuple[float, float, float]:
        """Of the last frame: the cost planned, the cost done, and the share of patches reused."""
        cost, reused = self._runner.planner.cost, self._done == UNCHANGED
        planned = cost(self._planned, self._shape)
        done = cost(self._planned * ~reused, self._shape) if reused.any() else planned
        return planned, done, float(reused.mean())

    def _route(self, shape: Shape, scores: Callable[[], Scores]) -> Route:
        return self.steady.route(self._settings.dial, shape, scores)


class Stream:
    """Made by `Upscaler.stream`. It remembers the last frame: use one for each video."""

    def __init__(self, chain_for: Callable[[Size, Content], Chain], dial: Dial) -> None:
        self._chain_for, self._dial = chain_for, dial
        self._frame_kind: object = None
        self._painters: list[StreamPainter] = []
        self._warned = False

    @property
    def plan(self) -> Plan | None:
        """The routing of the last frame, in its first pass."""
        return self._painters[0].steady.last_plan() if self._painters else None

    @property
    def reused(self) -> float:
        """The share of the last frame's patches that were taken from the frame before."""
        return self._painters[0].work()[2] if self._painters else 0.0

    @never_traced
    def __call__(
        self, frame: AnyImage, *, out: AnyImage | None = None, check: bool = True
    ) -> AnyImage:
        self._follow(frame)
        controller = self._controller
        # The torch backend works on whole images, and gradients could not pass an earlier result.
        may_reuse = self._chain.placement.backend == "native"
        for painter in self._painters:
            painter.dial = self._dial if controller is None else Dial(budget=controller.budget)
            painter.may_reuse = may_reuse and (controller is None or controller.has_settled)
        elapsed_ms = None if controller is None else start_timer(self._device)
        result: AnyImage = self._enlarge(frame, self._painters, out, check)
        if controller and elapsed_ms:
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
            self._painters = [StreamPainter(runner) for runner in self._chain.runners]
            self._device = self._chain.placement.device_for(frame)
            deadline = self._dial.deadline_ms if self._painters else None
            self._controller = None if deadline is None else DeadlineController(float(deadline))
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
