"""The SIMD engine's Python side."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.engines.int8 import Int8Executor
from armcuda.images.views import Image, sample_type, spread
from armcuda.models.model import Model
from armcuda.models.probe import PROBE_SIDE, probe_picture
from armcuda.native import finish, instruction_set, thread_count
from armcuda.networks.program import Program

LEAST_INTEGER_PSNR = 65


class CpuEngine:
    """With `precision="auto"`, calibrated widths run in int8, and other wide layers in int16."""

    def __init__(
        self,
        model: Model,
        threads: int | None = None,
        *,
        strength: float = 1.0,
        precision: str = "auto",
    ) -> None:
        self._model, self._threads, self._strength = model, threads, strength
        self._instruction_set, self._may_use_integers = instruction_set(), precision == "auto"

    @property
    def uses_integers(self) -> bool:
        """Whether any layer does, for an 8-bit picture."""
        return any(map(self._for_bytes.uses_integers, range(1, self._model.graph.branches)))

    def upscale(self, image: Image, out: Image, route: Route) -> None:
        model, threads = self._model, thread_count(self._threads)
        branches = branch_of_patch(route, model, image, threads)
        images = image.native(), out.native(), model.patch
        if int8 := self._int8_for(image, out):
            own, branches = int8.split(image, model.patch, branches, threads)
            is_all = bool((branches == UNCHANGED).all())
            finish(int8.native.upscaling(*images, own, threads), None if is_all else 0)
            if is_all:
                return
        native = self._native_for(image)
        unstable = finish(native.upscaling(*images, branches, threads))
        if unstable.any() and native is not self._for_floats:
            # Where a network is unstable, int16's small errors grow into other pixels.
            again = np.where(spread(unstable > 0, 1, 1), branches, np.uint8(UNCHANGED))
            finish(self._for_floats.upscaling(*images, again, threads), share=1)

    def _int8_for(self, image: Image, out: Image) -> Int8Executor | None:
        if not self._may_use_integers:
            return None
        if self._model.channels == 1:
            is_plane = image.pixels.shape[2] == 1 and not (image.holds_floats or out.holds_floats)
            return self._int8_for_planes if is_plane else None
        return self._int8_for_bytes if sample_type(out.pixels) == "uint8" else self._int8_for_deep

    @cached_property
    def _int8_for_planes(self) -> Int8Executor | None:
        return Int8Executor.for_planes(self._model, self._instruction_set, self._strength)

    @cached_property
    def _int8_for_bytes(self) -> Int8Executor | None:
        return Int8Executor.for_colour(self._model, self._instruction_set, self._strength, False)

    @cached_property
    def _int8_for_deep(self) -> Int8Executor | None:
        return Int8Executor.for_colour(self._model, self._instruction_set, self._strength, True)

    def _native_for(self, image: Image) -> _cpu.FloatEngine:
        return self._for_bytes if sample_type(image.pixels) == "uint8" else self._for_floats

    @cached_property
    def _for_floats(self) -> _cpu.FloatEngine:
        return self._packed(self._model.programs(self._strength), False)

    @cached_property
    def _for_bytes(self) -> _cpu.FloatEngine:
        """The integer engine if it is close enough to fp32 on one fixed picture."""
        if not (self._may_use_integers and _cpu.has_int16(self._instruction_set)):
            return self._for_floats
        programs = self._model.programs(self._strength)
        # The fp32 engine is gone before the other is made: a large model's takes 270 MB.
        exact = self._probe(self._packed(programs, False))
        engine = self._packed(programs, True)
        errors = np.square(self._probe(engine) - exact).mean((1, 2, 3))
        return engine if errors.max() <= 10 ** (-LEAST_INTEGER_PSNR / 10) else self._for_floats

    def _packed(self, programs: Sequence[Program], integers: bool) -> _cpu.FloatEngine:
        threads = thread_count(self._threads)
        return finish(_cpu.packing(programs, self._instruction_set, integers, threads), share=0)

    def _probe(self, engine: _cpu.FloatEngine) -> NDArray[np.float32]:
        """Each width's result, before it is rounded to bytes."""
        side, threads = PROBE_SIDE * self._model.scale, thread_count(self._threads)
        source = Image(probe_picture())
        results = np.empty((len(self._model.graph.widths), side, side, 3), np.float32)
        for branch, result in enumerate(results, 1):
            plan = np.full((1, 1), branch, np.uint8)
            images = source.native(), Image(result).native()
            finish(engine.upscaling(*images, PROBE_SIDE, plan, threads), share=0)
        return results
