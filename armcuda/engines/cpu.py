"""The SIMD engine's Python side."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.engines.probe import PROBE_SIDE, probe_picture
from armcuda.images.views import Image, sample_type, spread
from armcuda.models.model import Model
from armcuda.native import default_threads, instruction_set

LEAST_INTEGER_PSNR = 65


class CpuEngine:
    """With `precision="auto"`, wide layers multiply in int16 for 8-bit pictures."""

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
        model, threads = self._model, self._threads or default_threads()
        branches = branch_of_patch(route, model, image, threads)
        native, pictures = self._native_for(image), (image.native(), out.native(), model.patch)
        unstable = native.upscale(*pictures, branches, threads)
        if unstable.any() and native is not self._for_floats:
            # Where a network is unstable, int16's small errors grow into other pixels.
            again = np.where(spread(unstable > 0, 1, 1), branches, np.uint8(UNCHANGED))
            self._for_floats.upscale(*pictures, again, threads)

    def _native_for(self, image: Image) -> _cpu.Engine:
        return self._for_bytes if sample_type(image.pixels) == "uint8" else self._for_floats

    @cached_property
    def _for_floats(self) -> _cpu.Engine:
        return _cpu.Engine(self._model.programs(self._strength), self._instruction_set, False)

    @cached_property
    def _for_bytes(self) -> _cpu.Engine:
        """The integer engine if it is close enough to fp32 on one fixed picture."""
        if not (self._may_use_integers and _cpu.has_int16(self._instruction_set)):
            return self._for_floats
        programs = self._model.programs(self._strength)
        # The fp32 engine is gone before the other is made: a large model's takes 270 MB.
        exact = self._probe(_cpu.Engine(programs, self._instruction_set, False))
        engine = _cpu.Engine(programs, self._instruction_set, True)
        errors = np.square(self._probe(engine) - exact).mean((1, 2, 3))
        return engine if errors.max() <= 10 ** (-LEAST_INTEGER_PSNR / 10) else self._for_floats

    def _probe(self, engine: _cpu.Engine) -> NDArray[np.float32]:
        """Each width's result, before it is rounded to bytes."""
        side, threads = PROBE_SIDE * self._model.scale, self._threads or default_threads()
        source = Image(probe_picture())
        results = np.empty((len(self._model.graph.widths), side, side, 3), np.float32)
        for branch, result in enumerate(results, 1):
            plan = np.full((1, 1), branch, np.uint8)
            engine.upscale(source.native(), Image(result).native(), PROBE_SIDE, plan, threads)
        return results
