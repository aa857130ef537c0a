"""The CUDA engine: the kernels on torch's memory and streams. Importing it needs neither."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.cuda.kernels import Bytes, Kernels, Limits, require_unset, score_patches
from armcuda.engines.cuda.probe import verify
from armcuda.images.views import Image
from armcuda.models.model import Model

if TYPE_CHECKING:
    import torch
    from torch import Tensor

OLDEST_CAPABILITY = (7, 5)
_REBUILD = "install the CUDA toolkit (12 or later), put nvcc on PATH, and reinstall armcuda"
_BUILD_NOTE = Path(_cpu.__file__).with_name("_no_cuda.txt")


@cache
def _built() -> ModuleType | None:
    return import_module("armcuda._cuda") if find_spec("armcuda._cuda") else None


def _why_not_built() -> str:
    """The build's own reason, and the cure on a system that has one."""
    reason = "the build gave no reason"
    with suppress(OSError):
        reason = " ".join(_BUILD_NOTE.read_text("utf-8", "replace").split())
    return f"{reason} ({_REBUILD})" if sys.platform == "linux" else reason


def describe_cuda() -> str:
    native = _built()
    if native is None:
        return f"not built: {_why_not_built()}"
    try:
        devices = ", ".join(native.device_names()) or "no device"
    except RuntimeError as error:
        devices = str(error)
    return f"built for architectures {native.ARCHITECTURES}; {devices}"


def require_cuda(device: str, native: bool) -> None:
    if native and _built() is None:
        raise RuntimeError(
            f"armcuda was built without its CUDA engine: {_why_not_built()}. "
            'Without it, use backend="torch" or device="cpu"'
        )
    import torch

    if not torch.backends.cuda.is_built():
        raise RuntimeError(
            f"torch {torch.__version__} has no CUDA: install a CUDA build of torch, "
            'or use device="cpu"'
        )
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if count == 0:
        raise RuntimeError(
            "torch finds no CUDA device: check the driver with nvidia-smi, and "
            'CUDA_VISIBLE_DEVICES, or use device="cpu"'
        )
    # Not through torch.device, which wraps a large index round.
    if int(device.partition(":")[2] or 0) >= count:
        raise RuntimeError(f"there is no device {device}: choose cuda:0 to cuda:{count - 1}")


class TorchDevice:
    def __init__(self, device: str) -> None:
        import torch

        self._torch = torch
        index = torch.device(device).index
        self.index: int = torch.cuda.current_device() if index is None else index
        self._device = torch.device("cuda", self.index)

    def is_capturing(self) -> bool:
        with self._torch.cuda.device(self.index):
            return bool(self._torch.cuda.is_current_stream_capturing())

    @contextmanager
    def queue(self, *kept: Tensor) -> Iterator[int]:
        with self._torch.cuda.device(self.index):
            stream = self._torch.cuda.current_stream(self.index)
            if not self._torch.cuda.is_current_stream_capturing():
                for buffer in kept:
                    buffer.record_stream(stream)
            yield stream.cuda_stream

    def empty(self, size: int) -> Tensor:
        # torch reuses freed memory only for later work of the same stream, so the caller may drop
        # this as soon as the kernels are queued.
        try:
            return self._torch.empty(size, dtype=self._torch.uint8, device=self._device)
        except self._torch.OutOfMemoryError as error:
            raise MemoryError(f"{self._device} has run out of memory: {error}") from None

    def overflow_flag(self) -> Bytes:
        return _overflow_flag()

    def upload(self, data: Bytes) -> Tensor:
        self._refuse_capture()
        # This waits for the copy, so that any stream may read the result.
        return self._torch.tensor(data, device=self._device)

    def download(self, buffer: Tensor) -> Bytes:
        self._refuse_capture()
        return buffer.cpu().numpy()

    def address(self, buffer: Tensor) -> int:
        return buffer.data_ptr()

    def _refuse_capture(self) -> None:
        if self.is_capturing():
            raise RuntimeError(
                "this call needs the host, so a CUDA graph cannot capture it: call the Upscaler "
                "once before the capture, and use eta or branch in it, not a budget or a plan"
            )


class CudaEngine(Kernels):
    """`limits` stands in for the device's own, to plan as for a smaller one."""

    def __init__(
        self, model: Model, device: str, limits: Limits | None = None, *, strength: float = 1.0
    ) -> None:
        import torch

        require_cuda(device, native=True)
        capability = torch.cuda.get_device_capability(device)
        if capability < OLDEST_CAPABILITY:
            raise RuntimeError(
                f"{torch.cuda.get_device_name(device)} has compute capability {capability[0]}."
                f'{capability[1]}, and the CUDA engine needs 7.5: use backend="torch"'
            )
        super().__init__(
            model, import_module("armcuda._cuda"), TorchDevice(device), limits, strength
        )
        verify(self, torch.cuda.get_device_name(device))


def runs_on(device: torch.device) -> bool:
    """Whether our kernels can read a tensor there. ROCm's devices are also called "cuda"."""
    import torch

    is_nvidia = _built() is not None and torch.version.cuda is not None
    return is_nvidia and torch.cuda.get_device_capability(device) >= OLDEST_CAPABILITY


def edge_scores(image: Image, patch: int, operator: str) -> NDArray[np.int32]:
    """Scores a CUDA tensor where it is, and waits for the result."""
    native, device = import_module("armcuda._cuda"), TorchDevice(str(image.pixels.device))
    return score_patches(native, device, image.native(), patch, operator)


def check_overflow() -> None:
    """For a caller that has waited for a result, and so can refuse one that overflowed."""
    require_unset(_overflow_flag())


@cache
def _overflow_flag() -> Bytes:
    """One for the process, as queued kernels and captured graphs may outlive their engine."""
    import torch

    return torch.zeros(1, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
