"""Drives the CUDA kernels. Memory and streams come from a `Device`, which torch provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.cuda.device import Buffer, Bytes, Device
from armcuda.engines.cuda.scores import score_patches
from armcuda.engines.engine import UNCHANGED, ByBin, OneBranch, Route, patch_grid
from armcuda.images.scores import OPERATORS
from armcuda.images.views import Image, NativeImage
from armcuda.models.model import Model

LARGEST_HALF = 65504
MOST_SCRATCH_BYTES = 2**31
_LIMIT_AND_CURE = (
    f"{LARGEST_HALF}, the limit of the CUDA engine's fp16: "
    'run the model on the CPU, or with backend="torch"'
)


class Limits(NamedTuple):
    """The twin of `DeviceLimits` in `csrc/cuda/types.h`."""

    processors: int
    block_shared_bytes: int
    processor_shared_bytes: int
    memory_bytes: int

    @property
    def scratch_bytes(self) -> int:
        """The most that a call asks for. It takes less where so much is not free."""
        return min(self.memory_bytes // 4, MOST_SCRATCH_BYTES)


@dataclass(frozen=True)
class Routing:
    """A route on the device."""

    branches: Buffer | None  # a byte for each patch, unless all are alike
    used: set[int]  # the branches to run


class Trial(NamedTuple):
    """What the kernels made of a picture from the host."""

    result: Bytes
    scores: NDArray[np.int32]
    peak: float  # the largest value in the network, or 0 if all were far from fp16's limit


class Kernels:
    """One model on one device. `native` is `armcuda._cuda`, or the emulator's build of it."""

    def __init__(
        self,
        model: Model,
        native: ModuleType,
        device: Device,
        limits: Limits | None = None,
        strength: float = 1.0,
    ) -> None:
        self.model, self.strength, self._native, self._device = model, strength, native, device
        # Whether each call waits to see if a value overflowed. If not, a later call reports it.
        self.waits_for_overflow = True
        with device.queue():
            native.prepare(device.index)
            self.limits = limits or Limits(*native.limits(device.index))
            # By the channels of the image: a grey model has a cheaper program for grey images.
            self._engines = {
                channels: native.Engine(model.programs(strength, channels == 1), self.limits)
                for channels in {3, model.graph.channels}
            }
            self._constants = {
                channels: device.upload(engine.constants())
                for channels, engine in self._engines.items()
            }
            self._unread_peak = device.upload(np.zeros(4, np.uint8))
        self._overflow_flag = device.overflow_flag()

    def describe(self, branch: int) -> dict[str, int | str]:
        """Which kernels run a learned branch on the model's own kind of image, in what shape."""
        return dict(self._engines[self.model.graph.channels].describe(branch))

    def window_sizes(self, branch: int, height: int, width: int) -> list[tuple[int, int]]:
        """Of the layer kernels' body and tail, for such an image. The rolling kernel has none."""
        engine = self._engines[self.model.graph.channels]
        return list(engine.window_sizes(branch, height, width, self.limits.scratch_bytes))

    def upscale(self, image: Image, out: Image, route: Route) -> None:
        self.convolve(image, out, self.route(image, route))

    def route(self, image: Image, route: Route) -> Routing:
        """The first half of `upscale`: scores and table look-ups."""
        if isinstance(route, OneBranch):
            return Routing(None, {route.branch})
        device, patch = self._device, self.model.patch
        rows, columns = patch_grid(image.shape, patch)
        if isinstance(route, ByBin):
            tables, table = self.model.tables, route.branch_of_bin.tolist()
            assert tables is not None
            arguments = image.native(), patch, OPERATORS.index(tables.operator), tables.bins, table
            with device.queue() as stream:
                branches = device.empty(rows * columns)
                self._native.route(*arguments, device.address(branches), device.index, stream)
            return Routing(branches, set(table))
        if route.branches.shape != (rows, columns):
            raise ValueError(
                f"this image has {rows}x{columns} patches, not {route.branches.shape} branches"
            )
        present = set(np.unique(route.branches).tolist())
        grid = np.ascontiguousarray(route.branches, np.uint8).reshape(-1)
        return Routing(device.upload(grid) if len(present) > 1 else None, present - {UNCHANGED})

    def convolve(self, image: Image, out: Image, routing: Routing) -> None:
        """The second half of `upscale`, for a routing of an image of this size."""
        capturing = self._device.is_capturing()
        if not capturing:
            require_unset(self._overflow_flag)
        if self.waits_for_overflow and not capturing:
            require_half_range(self._peak_of_launch(image.native(), out.native(), routing))
        else:
            self._launch(image.native(), out.native(), routing)

    def count_multiply_adds(self, image: Image, out: Image, route: Route) -> int:
        """Upscales, and reports the direct-form work on every pixel computed, context included."""
        work_counter, routing = self._device.upload(np.zeros(8, np.uint8)), self.route(image, route)
        self._launch(
            image.native(), out.native(), routing, work_counter=self._device.address(work_counter)
        )
        return int(self._device.download(work_counter).view(np.uint64)[0])

    def try_picture(self, picture: Bytes, branch: int, operator: str) -> Trial:
        """Runs one branch on an `(H, W, C)` array, through the kernels that a mixed plan takes."""
        device, model = self._device, self.model
        arrays = picture.copy(), picture.repeat(model.scale, 0).repeat(model.scale, 1)
        buffers = [device.upload(array.reshape(-1)) for array in arrays]
        source, target = (
            (device.address(buffer), *Image(array).native()[1:])
            for array, buffer in zip(arrays, buffers, strict=True)
        )
        rows, columns = patch_grid(Image(picture).shape, model.patch)
        grid = device.upload(np.full(rows * columns, branch, np.uint8))
        peak = self._peak_of_launch(source, target, Routing(grid, set(range(model.graph.branches))))
        result = device.download(buffers[1]).reshape(arrays[1].shape)
        return Trial(
            result, score_patches(self._native, device, source, model.patch, operator), peak
        )

    def _peak_of_launch(self, source: NativeImage, target: NativeImage, routing: Routing) -> float:
        """Waits for the result, and gives its `Trial.peak`."""
        peak = self._device.upload(np.zeros(4, np.uint8))
        self._launch(source, target, routing, peak=peak)
        return float(self._device.download(peak).view(np.float32)[0])

    def _launch(
        self,
        source: NativeImage,
        target: NativeImage,
        routing: Routing,
        work_counter: int = 0,
        peak: Buffer | None = None,
    ) -> None:
        """Without a `peak` for the caller to read, an overflow sets the flag."""
        if not routing.used:
            return
        device, (_, _, channels) = self._device, source[2]
        channels = max(channels, self.model.graph.channels)
        engine, constants = self._engines[channels], self._constants[channels]
        branches = 0 if routing.branches is None else device.address(routing.branches)
        grid = self.model.patch, branches, routing.used
        flag = self._overflow_flag.ctypes.data if peak is None else 0
        peak = self._unread_peak if peak is None else peak
        with device.queue(constants, peak) as stream:
            scratch, limit = self._scratch(partial(engine.scratch_bytes, source, *grid))
            memory = device.address(constants), device.address(scratch), work_counter
            overflow = device.address(peak), flag
            engine.upscale(source, target, *grid, limit, *memory, *overflow, device.index, stream)

    def _scratch(self, bytes_within: Callable[[int], int]) -> tuple[Buffer, int]:
        """A buffer and the limit that it was planned for, which halves until the buffer is free."""
        limit = self.limits.scratch_bytes
        while True:
            size = bytes_within(limit)
            try:
                return self._device.empty(size), limit
            except MemoryError:
                if size <= bytes_within(0):
                    raise
                limit = size // 2


def require_half_range(peak: float) -> None:
    if peak > LARGEST_HALF:
        raise ValueError(f"this model's values pass {_LIMIT_AND_CURE}")


def require_unset(overflow_flag: Bytes) -> None:
    """Reports, once, an overflow in work that has finished. It never waits."""
    if overflow_flag[0]:
        overflow_flag[0] = 0
        raise ValueError(
            f"an earlier result from CUDA is wrong, as its model's values passed {_LIMIT_AND_CURE}"
        )
