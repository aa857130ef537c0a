"""Which patches the int8 executor takes, and in which version of their width."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED
from armcuda.engines.quantising import (
    IntegerLayer,
    quantise_colour,
    quantise_plane,
    shape_of_sums,
)
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.models.ranges import Ranges
from armcuda.native import finish

Branches = NDArray[np.uint8]

# The widest colour network that is faster in int8. Beyond it, Winograd's fewer products win.
WIDEST = {"avx512-vnni": 24, "avx512": 8, "avx-vnni": 16, "avx2": 8, "neon-dot": 24}


class Int8Executor(NamedTuple):
    native: _cpu.Int8Engine
    # [branch, contrast]: the native engine's own branch, or UNCHANGED for a width that it lacks.
    versions: Branches
    isa: str
    high: int = 0  # from this contrast up, every width runs in its first version

    @staticmethod
    def for_planes(model: Model, isa: str, strength: float) -> Int8Executor | None:
        """For a model of one channel, on planes of integers."""
        if model.peaks is None or not _cpu.has_int8(isa):
            return None
        programs = model.programs(strength, keep_grey=True)
        _check_fit(model.peaks.shape == shape_of_sums(programs, channels=1), "peaks")
        networks = list(map(quantise_plane, programs, model.peaks))
        versions = np.arange(256, dtype=np.uint8)[:, None].repeat(256, 1)
        return Int8Executor(_cpu.Int8Engine(networks, 1, model.scale, isa), versions, isa)

    @staticmethod
    def for_colour(model: Model, isa: str, strength: float, deep: bool) -> Int8Executor | None:
        """`deep` is for more than 8 bits, where smooth areas need every version that there is."""
        if (ranges := model.ranges) is None:
            return None
        counts = [
            0
            if width > WIDEST.get(isa, 0)
            else len(ranges.contrasts)
            if deep and needed
            else needed
            for width, needed in zip(model.widths, ranges.needed.tolist(), strict=False)
        ]
        return Int8Executor.of_ranges(model, ranges, counts, isa, strength) if any(counts) else None

    @staticmethod
    def of_ranges(
        model: Model, ranges: Ranges, counts: Sequence[int], isa: str, strength: float = 1
    ) -> Int8Executor:
        """With so many versions of each width."""
        shape = ranges.sums.shape
        programs = model.programs(strength)[: shape[0]]
        _check_fit((shape[0], shape[2], shape[4]) == shape_of_sums(programs, channels=3), "ranges")
        networks: list[list[IntegerLayer]] = []
        versions = np.full((256, 256), UNCHANGED, np.uint8)
        versions[0] = 0
        for branch, count in enumerate(counts, 1):
            for index, contrast in enumerate(ranges.contrasts[:count].tolist()):
                networks.append(
                    quantise_colour(programs[branch - 1], ranges.sums[branch - 1, index])
                )
                versions[branch, : contrast + 1] = len(networks)
        high = int(ranges.contrasts[1:].max(initial=0)) + 1
        return Int8Executor(_cpu.Int8Engine(networks, 3, model.scale, isa), versions, isa, high)

    def split(
        self, image: Image, patch: int, branches: Branches, threads: int
    ) -> tuple[Branches, Branches]:
        """The plan for this executor, and the plan that is left for the float one."""
        own = self.versions[:, -1][branches]
        if (varies := self.versions[:, 0][branches] != own).any():
            job = _cpu.finding_contrasts(
                image.native(), patch, varies, self.high, self.isa, threads
            )
            own = self.versions[branches, finish(job, share=0)]
        return own, np.where(own == UNCHANGED, branches, np.uint8(UNCHANGED))


def _check_fit(fits: bool, name: str) -> None:
    if not fits:
        raise ValueError(f"this model's {name} do not fit its network: run `armcuda calibrate`")
