"""Frames of one video, with steady routing, reuse of what has not changed, and a deadline."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from armcuda.compilation import never_traced
from armcuda.images.adapters import AnyImage, checked_size, format_of
from armcuda.images.layers import COLOUR
from armcuda.pipeline import Pipeline
from armcuda.routing.deadline import DeadlineController, start_timer
from armcuda.routing.dial import Dial
from armcuda.routing.history import History, LayerHistory
from armcuda.routing.planner import Plan


class Stream:
    """Made by `Upscaler.stream`. It remembers the last frame: use one for each video."""

    def __init__(
        self, pipeline_for: Callable[[Any], Pipeline], dial: Dial, reuse: bool = True
    ) -> None:
        self._pipeline_for, self._dial, self._reuses = pipeline_for, dial, reuse
        self._frame_kind: object = None
        self._history: History | None = None
        self._warned = False

    @property
    def plan(self) -> Plan | None:
        """The routing of the last frame, in its first pass."""
        return self._colours[0].steady.last_plan() if self._colours else None

    @property
    def reused(self) -> float:
        """The share of the last frame's patches that were taken from the frame before."""
        return self._colours[0].work().reused if self._colours else 0.0

    @never_traced
    def __call__(
        self, frame: AnyImage, *, out: AnyImage | None = None, check: bool = True
    ) -> AnyImage:
        self._follow(frame)
        pipeline, controller, history = self._pipeline, self._controller, self._history
        # The torch backend works on whole images, and gradients could not pass an earlier result.
        reuse = self._reuses and not pipeline.placement.is_reference
        if controller is None:
            return pipeline(frame, self._dial, out, check, history=history, reuse=reuse)
        dial, reuse = Dial(budget=controller.budget), reuse and controller.has_settled
        elapsed_ms = start_timer(pipeline.placement.device_for(frame))
        result = pipeline(frame, dial, out, check, history=history, reuse=reuse)
        self._learn(controller, elapsed_ms())
        return result

    @property
    def _colours(self) -> list[LayerHistory]:
        passes = self._history.passes if self._history else []
        return [layers[COLOUR] for layers in passes if layers]

    def _follow(self, frame: Any) -> None:
        """Starts afresh on a frame of another kind."""
        kind = checked_size(frame), format_of(frame)
        if getattr(frame, "ndim", None) == 4 and len(frame) != 1:
            raise ValueError(f"a stream takes one frame at a time, not a batch of {len(frame)}")
        if kind != self._frame_kind:
            self._pipeline = pipeline = self._pipeline_for(frame)
            self._history = History(pipeline.adapter(frame), [{} for _ in pipeline.runners])
            self._controller: DeadlineController | None = None
            if self._dial.deadline_ms is not None and pipeline.runners:
                model = pipeline.runners[0].model
                work = model.multiply_adds(model.branches - 1)
                self._controller = DeadlineController(float(self._dial.deadline_ms), work)
            self._frame_kind = kind

    def _learn(self, controller: DeadlineController, milliseconds: float) -> None:
        work = [colour.work() for colour in self._colours]
        planned, done, reused = np.average(work, 0, self._pipeline.sizing.input_areas)
        controller.record_partial(planned, done, reused, milliseconds)
        if controller.out_of_reach and not self._warned:
            self._warned = True
            warnings.warn(
                f"not even interpolation makes this frame in {self._dial.deadline_ms} ms: "
                "frames are interpolated, and late",
                RuntimeWarning,
                stacklevel=4,
            )
