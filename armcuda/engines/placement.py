"""Which engine takes an input, and how its pixels get there and back."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import Engine
from armcuda.engines.int8 import Int8Engine
from armcuda.extras import require_extra
from armcuda.images.views import Pixels, device_of, is_tensor, needs_gradients, readable
from armcuda.models.model import Model
from armcuda.native import default_threads

BACKENDS = ("native", "torch")
PRECISIONS = ("auto", "fp32")


@dataclass(frozen=True)
class Placement:
    """Where models run, and in which arithmetic."""

    backend: str | None = None
    device: str | None = None
    threads: int | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        self._check_device(self.device or "cpu")

    @property
    def thread_count(self) -> int:
        return self.threads or default_threads()

    def device_for(self, pixels: Pixels) -> str:
        """A tensor on any GPU stays there when asked for plain "cuda"."""
        own = device_of(pixels)
        return own if self.device in (None, own.partition(":")[0]) else str(self.device)

    def place(self, pixels: Pixels) -> Pixels:
        """The pixels where they will run. An array that must move becomes a tensor."""
        pixels = readable(pixels)
        device = self.device_for(pixels)
        if is_tensor(pixels):
            return pixels.to(device)
        if self.backend != "torch" and device == "cpu":
            return pixels
        import torch

        whole = np.require(np.atleast_3d(pixels), requirements=("C", "W"))
        # An axis of length 1 counts as contiguous even with a stride that torch refuses.
        return torch.from_numpy(whole.reshape(-1)).view(whole.shape).to(device).movedim(-1, -3)

    def refuse_gradients(self, *tensors: Pixels) -> None:
        if self.backend != "torch" and any(map(needs_gradients, tensors)):
            raise ValueError(
                'the native engines have no gradients: use backend="torch", or detach() the tensor'
            )

    def new_engine(self, model: Model, device: str, strength: float) -> Engine:
        self._check_device(device)
        if self.backend == "torch":
            from armcuda.engines.torch_engine import TorchEngine

            return TorchEngine(model, device, strength=strength)
        if device == "cpu":
            kind = CpuEngine if model.peaks is None else Int8Engine
            return kind(model, self.threads, strength=strength, precision=self.precision)
        from armcuda.engines.cuda.engine import CudaEngine

        return CudaEngine(model, device, strength=strength)

    def _check_device(self, device: str) -> None:
        if self.backend != "torch" and not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise ValueError(
                f'the native engines run on "cpu" and "cuda", not {device!r}: '
                'use backend="torch" for other devices'
            )
        if self.backend == "torch" or device != "cpu":
            require_extra("torch", 'backend="torch"' if self.backend == "torch" else device)
        if device.startswith("cuda"):
            from armcuda.engines.cuda.engine import require_cuda

            require_cuda(device, native=self.backend != "torch")


def bring_back(result: Pixels, original: Pixels, out: Pixels | None) -> Pixels:
    """A placed result in the original's kind and on its device, in `out` if there is one."""
    if is_tensor(original):
        return result.to(original.device) if out is None else out.copy_(result)
    if is_tensor(result):
        result = result.movedim(-3, -1).contiguous().cpu().numpy()
        result = result[:, :, 0] if original.ndim == 2 else result
    if out is None:
        return result.astype(original.dtype, copy=False)
    out[...] = result
    return out
