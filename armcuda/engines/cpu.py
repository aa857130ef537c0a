"""The SIMD engine's Python side."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.engines.int8 import Int8Executor
from armcuda.images.views import Image, Pixels, sample_type, spread
from armcuda.models.model import Model
from armcuda.models.probe import PROBE_SIDE, probe_picture
from armcuda.native import finish, instruction_set, thread_count
from armcuda.networks.program import Floats, Program

LEAST_INTEGER_PSNR = 65
# Beyond 8 bits, int16 may make a ramp rougher by this share and one level of 16 bits.
RAMP_SHARE, RAMP_LEVEL = 0.1, 1 / 65535
RAMP_SIDE = 24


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
        return any(
            map(self._float_engine(True).uses_integers, range(1, self._model.graph.branches))
        )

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
        native = self._float_engine("uint8" in (sample_type(image.pixels), sample_type(out.pixels)))
        unstable = finish(native.upscaling(*images, branches, threads))
        if unstable.any() and native is not self._in_fp32:
            # Where a network is unstable, int16's small errors grow into other pixels.
            again = np.where(spread(unstable > 0, 1, 1), branches, np.uint8(UNCHANGED))
            finish(self._in_fp32.upscaling(*images, again, threads), share=1)

    def _int8_for(self, image: Image, out: Image) -> Int8Executor | None:
        if not self._may_use_integers:
            return None
        if self._model.peaks is not None:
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

    def _float_engine(self, for_bytes: bool) -> _cpu.FloatEngine:
        engine, keeps_ramps = self._in_int16
        return engine if engine is not None and (for_bytes or keeps_ramps) else self._in_fp32

    @cached_property
    def _in_fp32(self) -> _cpu.FloatEngine:
        return self._packed(self._model.programs(self._strength), False)

    @cached_property
    def _in_int16(self) -> tuple[_cpu.FloatEngine | None, bool]:
        """The engine if it is close to fp32 on one picture, and whether a ramp stays as smooth."""
        if not (self._may_use_integers and _cpu.has_int16(self._instruction_set)):
            return None, False
        programs = self._model.programs(self._strength)
        # The fp32 engine is gone before the other is made: a large model's takes 270 MB.
        exact_picture, exact_roughness = self._probe(self._packed(programs, False))
        engine = self._packed(programs, True)
        picture, roughness = self._probe(engine)
        errors = np.square(picture - exact_picture).mean((1, 2, 3))
        is_close = errors.max() <= 10 ** (-LEAST_INTEGER_PSNR / 10)
        keeps_ramps = (roughness <= (1 + RAMP_SHARE) * exact_roughness + RAMP_LEVEL).all()
        return engine if is_close else None, bool(keeps_ramps)

    def _packed(self, programs: Sequence[Program], integers: bool) -> _cpu.FloatEngine:
        threads = thread_count(self._threads)
        return finish(_cpu.packing(programs, self._instruction_set, integers, threads), share=0)

    def _probe(self, engine: _cpu.FloatEngine) -> tuple[Floats, Floats]:
        """For each width, its result on the probe picture, and how rough it makes a gentle ramp."""
        y, x = np.indices((RAMP_SIDE, RAMP_SIDE), np.float32)
        ramps = self._each_width(engine, 0.4 + np.stack([x, y, x - y], 2) / 2000)
        rim = RAMP_SIDE // 4 * self._model.scale
        bends = np.diff(ramps[:, rim:-rim, rim:-rim], 2, axis=2)
        return self._each_width(engine, probe_picture()), np.abs(bends).mean((1, 2, 3))

    def _each_width(self, engine: _cpu.FloatEngine, square: Pixels) -> Floats:
        side, threads = len(square) * self._model.scale, thread_count(self._threads)
        results = np.empty((len(self._model.graph.widths), side, side, 3), np.float32)
        for branch, result in enumerate(results, 1):
            plan = np.full((1, 1), branch, np.uint8)
            images = Image(square).native(), Image(result).native()
            finish(engine.upscaling(*images, PROBE_SIDE, plan, threads), share=0)
        return results
