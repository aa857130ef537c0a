"""Planes of samples, and the resampling that takes them to any size, siting and depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.lanczos import NativeResampling, Taps, lanczos_taps
from armcuda.images.size import Size
from armcuda.images.views import Image, NativeImage
from armcuda.native import finish, instruction_set, thread_count


class Axis(NamedTuple):
    """Along a side of `pixels`, a plane's sample `i` lies at pixel `first + step * i`."""

    pixels: int
    step: int = 1
    first: float = 0

    @property
    def samples(self) -> int:
        return -(-self.pixels // self.step)

    def taps_from(self, source: Axis) -> Taps:
        """Both sides span the same picture, from the first pixel's edge to the last one's."""
        ratio = source.pixels / self.pixels
        start = ((self.first + 0.5) * ratio - 0.5 - source.first) / source.step
        return lanczos_taps(self.samples, start, self.step * ratio / source.step)


@dataclass(frozen=True)
class Plane:
    samples: NDArray[Any]  # [row, column], of uint8 or uint16
    rows: Axis
    columns: Axis
    depth: int
    shift: int = 0  # how many bits up in a sample its level lies

    @staticmethod
    def of(samples: NDArray[Any]) -> Plane:
        """With a sample for each pixel, that uses all of its bits."""
        return Plane(samples, Axis(len(samples)), Axis(samples.shape[1]), 8 * samples.itemsize)

    @staticmethod
    def empty(size: Size, depth: int) -> Plane:
        """Of 8 bits, or for any greater depth of 16."""
        return Plane.of(np.empty(size.shape, np.uint8 if depth == 8 else np.uint16))

    def repeated(self, factor: int) -> Plane:
        """Each sample becomes a square of them."""
        rows, columns = (a._replace(pixels=a.pixels * factor) for a in (self.rows, self.columns))
        samples = self.samples.repeat(factor, 1).repeat(factor, 0)
        return Plane(
            samples[: rows.samples, : columns.samples], rows, columns, self.depth, self.shift
        )

    def native(self) -> NativeImage:
        return Image(self.samples[:, :, None]).native()


class Resampling(NamedTuple):
    """The target's levels become `offset` plus each term's levels times its weight, by Lanczos."""

    target: Plane
    terms: Sequence[tuple[Plane, float]]  # up to three, all of one size and siting
    offset: float = 0
    adds_to_target: bool = False

    @staticmethod
    def between(source: Plane, target: Plane) -> Resampling:
        """Changes depth as video does, by a power of two."""
        return Resampling(target, [(source, 2.0 ** (target.depth - source.depth))])

    def native(self) -> NativeResampling:
        target, source = self.target, self.terms[0][0]
        return NativeResampling(
            [(plane.native(), weight / 2**plane.shift) for plane, weight in self.terms],
            target.native(),
            target.rows.taps_from(source.rows),
            target.columns.taps_from(source.columns),
            2**target.depth - 1,
            self.offset,
            target.shift,
            self.adds_to_target,
        )


def resample(resamplings: Sequence[Resampling], *, wrap: bool, threads: int) -> None:
    """All at once, so none may read what another writes."""
    finish(_job(resamplings, wrap, threads))


@contextmanager
def resampling(resamplings: Sequence[Resampling], *, wrap: bool, threads: int) -> Iterator[None]:
    """The same on the other threads while the block runs. Leaving the block finishes the rest."""
    job = _job(resamplings, wrap, threads)
    with job:
        job.start()
        yield
        finish(job, share=1)


def _job(resamplings: Sequence[Resampling], wrap: bool, threads: int) -> _cpu.Job[None]:
    native = [each.native() for each in resamplings]
    return _cpu.resampling(native, wrap, instruction_set(), thread_count(threads))
