"""Device memory and streams, which torch provides. Importing this does not import torch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Buffer = Any  # bytes on a device
Bytes = NDArray[np.uint8]
OLDEST_CAPABILITY = (7, 5)


class Device(Protocol):
    index: int

    def queue(self, *kept: Buffer) -> AbstractContextManager[int]:
        """Selects the device and gives its current stream, whose work `kept` will outlive."""

    def empty(self, size: int) -> Buffer:
        """Raises `MemoryError` if so much is not free."""

    def overflow_flag(self) -> Bytes:
        """A byte of host memory that kernels can write, and that is never freed."""

    def is_capturing(self) -> bool: ...
    def upload(self, data: Bytes) -> Buffer: ...
    def download(self, buffer: Buffer) -> Bytes: ...
    def address(self, buffer: Buffer) -> int: ...


class TorchDevice:
    def __init__(self, device: str) -> None:
        import torch

        self._torch = torch
        index = torch.device(device).index
        self.index: int = torch.cuda.current_device() if index is None else index
        self._device = torch.device("cuda", self.index)

    def runs_our_kernels(self) -> bool:
        """ROCm's devices are also called "cuda"."""
        capability = self._torch.cuda.get_device_capability(self.index)
        return self._torch.version.cuda is not None and capability >= OLDEST_CAPABILITY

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
        return shared_overflow_flag()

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


@cache
def shared_overflow_flag() -> Bytes:
    """One for the process, as queued kernels and captured graphs may outlive their engine."""
    import torch

    return torch.zeros(1, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
