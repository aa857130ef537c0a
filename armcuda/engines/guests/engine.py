"""Runs a model tile by tile on a guest runtime. All but the network happens in host memory."""

from __future__ import annotations

import os
import re
import threading
from functools import partial

import numpy as np
from numpy.typing import NDArray

from armcuda import progress
from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.engines.guests.tiler import Axis, Box, Patches, Span, Tiler, smallest_side, usual_side
from armcuda.engines.probe import disagreement
from armcuda.images.interpolation import interpolate
from armcuda.images.views import Image, device_of, is_tensor
from armcuda.models.any_model import GUEST_NAMES, AnyModel
from armcuda.models.guests.model import Guest, GuestModel
from armcuda.models.guests.network import Session
from armcuda.models.guests.opening import branch_as_guest
from armcuda.models.model import Model
from armcuda.models.probe import probe_planes
from armcuda.native import default_threads
from armcuda.networks.graph import LUMA
from armcuda.networks.program import Floats

# Most runtimes have no type for this error, only words.
OUT_OF_MEMORY = re.compile(
    r"out of memory|allocate memory|bad.alloc|OUT_?OF_?(DEVICE_)?MEMORY", re.I
)


class GuestEngine:
    """The network runs on `device`, wherever the images are."""

    def __init__(
        self,
        model: AnyModel,
        runtime: str,
        device: str | None,
        threads: int | None,
        strength: float,
        precision: str,
    ) -> None:
        self._model, self._runtime, self._device = model, runtime, device
        self._threads, self._strength, self._half = threads, strength, precision == "auto"
        # By process too, as a runtime's threads and devices do not survive a fork.
        self._branches: dict[tuple[int, int], _Branch] = {}

    def upscale(self, image: Image, out: Image, route: Route) -> None:
        model, source, target = self._model, _on_host(image), _on_host(out)
        branches = branch_of_patch(route, model, source, self._threads)
        if self._strength == 0:
            branches = np.where(branches == UNCHANGED, branches, np.uint8(0))
        interpolate(source, target, self._threads, mask=branches == 0, patch=model.patch)
        used = [branch for branch in range(1, model.branches) if (branches == branch).any()]
        for index, branch in enumerate(used):
            with progress.part(index / len(used), (index + 1) / len(used)):
                self._run(self._branch(branch), source, target, branches, branch)
        if device_of(out.pixels) != "cpu":
            out.pixels.copy_(target.pixels)

    def _branch(self, branch: int) -> _Branch:
        model, key = self._model, (os.getpid(), branch)
        if key not in self._branches:
            if isinstance(model, GuestModel):
                guest = model.guest
            else:
                assert isinstance(model, Model)
                guest = branch_as_guest(model, branch, self._runtime)
            threads = self._threads or default_threads()
            self._branches.setdefault(key, _Branch(guest, self._device, threads, self._half))
        return self._branches[key]

    def _run(
        self,
        runner: _Branch,
        source: Image,
        target: Image,
        branches: NDArray[np.uint8],
        branch: int,
    ) -> None:
        guest, wanted = runner.guest, branches == branch
        # A network may pool over its tile. A remade patch matches the kept ones around it only if
        # the tile still holds them.
        computed = wanted | ((branches == UNCHANGED) & (guest.radius is None))
        enlarge = partial(self._enlarged, runner, source)
        while True:
            sides = guest.rules.fixed or (runner.side, runner.side)
            rows, columns = map(partial(Axis.of, guest), source.shape, sides)
            tiler = Tiler(rows, columns, guest.scale, self._model.patch, enlarge)
            try:
                for box, block in tiler.blocks(wanted, computed):
                    self._store(block, box, wanted, target)
                return
            except _OutOfMemoryError as error:
                if guest.rules.fixed or sides[0] <= smallest_side(guest):
                    raise MemoryError(
                        f"out of memory even for the smallest tile: {error}"
                    ) from None
                runner.side = max(sides[0] // 2, smallest_side(guest))

    def _enlarged(self, runner: _Branch, image: Image, box: Box) -> Floats:
        """A grey network enlarges luma, and what it leaves of the source is interpolated."""
        guest, strength = runner.guest, np.float32(self._strength)
        planes = _read(image, box, guest)
        seen = _with_channels(planes, guest.channels)
        border, scale = guest.border, guest.scale
        rows, columns = (Span(border, border + span.length) for span in box)
        result = runner(seen)[:, : rows.length * scale, : columns.length * scale]
        if guest.adds_source:
            result = result + seen[:, slice(*rows), slice(*columns)].repeat(scale, 1).repeat(
                scale, 2
            )
        result = _with_channels(result, min(len(planes), len(result)))
        if strength == 1 and len(result) == len(planes):
            return np.require(result, requirements="W")
        # Interpolation clamps, so it gets values that are well within its range.
        rest = np.asarray((planes - strength * seen[: len(planes)]) / 4 + 0.5, np.float32)
        large = np.empty((len(rest), rest.shape[1] * scale, rest.shape[2] * scale), np.float32)
        interpolate(_as_image(rest), _as_image(large), self._threads)
        large = large[:, border * scale : rows.end * scale, border * scale : columns.end * scale]
        return np.asarray((large - 0.5) * 4 + strength * result, np.float32)

    def _store(self, block: Floats, box: Box, wanted: Patches, target: Image) -> None:
        """Converts the wanted patches of a block to the target's type."""
        (rows, columns), patch, scale = box, self._model.patch, self._model.scale
        marks, parts = wanted[rows.patches(patch), columns.patches(patch)], [box]
        if not marks.all():
            ends = np.argwhere(np.diff(marks, prepend=False, append=False)).reshape(-1, 4).tolist()
            parts = [(rows.part(y, y + 1, patch), columns.part(a, b, patch)) for y, a, _, b in ends]
        for y, x in parts:
            place = target.pixels[y.start * scale : y.end * scale, x.start * scale : x.end * scale]
            made = block[:, y.within(rows, scale), x.within(columns, scale)]
            interpolate(_as_image(made), Image(place, target.bgr), self._threads)


class _OutOfMemoryError(Exception):
    pass


class _Branch:
    """One network's session. On a GPU, it is first checked against the CPU."""

    def __init__(self, guest: Guest, device: str | None, threads: int, half: bool) -> None:
        self.guest, self.side, self._lock = guest, usual_side(guest), threading.Lock()
        self._device, self._threads = device, threads
        self._half = half and guest.network.has_half and guest.network.uses_gpu(device)
        self._session = self._checked_session()

    def __call__(self, tile: Floats) -> Floats:
        with self._lock:
            try:
                result = self._session(tile)
                if self._half and not np.isfinite(result).all():  # beyond fp16's range
                    self._half = False
                    self._session = self._checked_session()
                    result = self._session(tile)
            except Exception as error:
                if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
                    raise _OutOfMemoryError(str(error).partition("\n")[0]) from None
                raise
        border, scale = self.guest.border, self.guest.scale
        if result.shape[1:] != tuple((side - 2 * border) * scale for side in tile.shape[1:]):
            raise RuntimeError(f"the network turns a tile of {tile.shape} into {result.shape}")
        return result

    def _checked_session(self) -> Session:
        guest, network = self.guest, self.guest.network
        session = network.start(self._device, self._threads, self._half)
        if not network.uses_gpu(self._device):
            return session
        tile = probe_planes(guest.channels, guest.rules.fitted(2 * (32 + 2 * guest.border,)))
        with progress.part(0, 0):
            result, expected = session(tile), network.start("cpu", self._threads)(tile)
        if guest.adds_source:  # a correction is as often below zero as above
            result, expected = result + np.float32(0.5), expected + np.float32(0.5)
        if (fault := disagreement(result, expected)) is None:
            return session
        if self._half:
            self._half = False
            return self._checked_session()
        raise RuntimeError(
            f"{GUEST_NAMES[network.runtime]} on {self._device or 'the GPU'} disagrees with the "
            f'CPU on a test picture (its result {fault}): update the driver, or use device="cpu"'
        )


def _read(image: Image, box: Box, guest: Guest) -> Floats:
    """The box and its border as floats, extended to a size that the network takes."""
    border = guest.border
    shape = guest.rules.fitted([span.length + 2 * border for span in box])
    asked = [Span(s.start - border, s.start - border + n) for s, n in zip(box, shape, strict=True)]
    y, x = (Span(max(s.start, 0), min(s.end, n)) for s, n in zip(asked, image.shape, strict=True))
    planes = np.empty((image.pixels.shape[2], y.length, x.length), np.float32)
    interpolate(Image(image.pixels[slice(*y), slice(*x)], image.bgr), _as_image(planes), 1)
    margins = [(s.start - a.start, a.end - s.end) for s, a in zip((y, x), asked, strict=True)]
    return np.pad(planes, [(0, 0), *margins], "reflect")


def _with_channels(planes: Floats, count: int) -> Floats:
    if len(planes) == count:
        return planes
    return planes.repeat(3, 0) if count == 3 else np.tensordot(np.array([LUMA], "f"), planes, 1)


def _as_image(planes: Floats) -> Image:
    return Image(planes.transpose(1, 2, 0))


def _on_host(image: Image) -> Image:
    return Image(image.pixels.detach().cpu(), image.bgr) if is_tensor(image.pixels) else image
