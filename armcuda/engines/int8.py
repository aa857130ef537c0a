"""The CPU engine of a model that has peaks: planes of integers run in int8."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from armcuda import _cpu
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.quantising import quantise, shape_of_peaks
from armcuda.images.views import Image
from armcuda.native import instruction_set


class PlaneKernels(NamedTuple):
    name: str
    has_int8: bool


def plane_kernels() -> PlaneKernels:
    return PlaneKernels(instruction_set(), _cpu.has_int8(instruction_set()))


class Int8Engine(CpuEngine):
    """Colour and floats run as in any `CpuEngine`."""

    def _native_for(self, image: Image, out: Image) -> _cpu.FloatEngine | _cpu.Int8Engine:
        is_plane = image.pixels.shape[2] == 1 and not (image.holds_floats or out.holds_floats)
        return (is_plane and self._for_planes) or super()._native_for(image, out)

    @cached_property
    def _for_planes(self) -> _cpu.Int8Engine | None:
        model, isa = self._model, self._instruction_set
        if not (self._may_use_integers and _cpu.has_int8(isa)) or model.peaks is None:
            return None
        programs = model.programs(self._strength, keep_grey=True)
        if model.peaks.shape != shape_of_peaks(programs):
            raise ValueError("this model's peaks do not fit its network: run `armcuda calibrate`")
        networks = list(map(quantise, programs, model.peaks))
        return _cpu.Int8Engine(networks, model.scale, isa)
