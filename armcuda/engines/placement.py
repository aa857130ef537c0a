"""Which engine takes an input, and how its pixels get there and back."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import Engine
from armcuda.extras import has_extra, require_extra
from armcuda.images.views import Pixels, device_of, is_tensor, needs_gradients, readable, to_host
from armcuda.models.any_model import AnyModel
from armcuda.models.model import Model
from armcuda.native import thread_count

# The kinds of device that each backend reaches.
DEVICES = {
    "native": ("cpu", "cuda"),
    "torch": ("cpu", "cuda", "mps", "xpu"),
    "onnx": ("cpu", "cuda", "mps", "xpu"),
    "ncnn": ("cpu", "vulkan"),
}
BACKENDS = tuple(DEVICES)
PRECISIONS = ("auto", "fp32")


@dataclass(frozen=True)
class Placement:
    """Where models run, and in which arithmetic. `for_model` checks and completes it."""

    backend: str | None = None
    device: str | None = None
    threads: int | None = None
    precision: str = "auto"
    guest: str | None = None  # the only backend that runs the model, if our kernels cannot

    def for_model(self, model: AnyModel | None) -> Placement:
        """None stands for the shipped models."""
        placement = self
        if model is not None and model.runtime != "native":
            if self.backend not in (None, model.runtime):
                raise ValueError(
                    f"this {model.architecture} runs only on the {model.runtime} backend, and not "
                    f"on {self.backend}: leave backend out"
                )
            placement = replace(self, guest=model.runtime)
        _require_device(placement.runtime(), self.device or "cpu")
        return placement

    def runtime(self, own_device: str = "cpu") -> str:
        """The backend that takes pixels which are on this device."""
        return self.guest or self.backend or _usual_backend(self.device or own_device)

    @property
    def thread_count(self) -> int:
        return thread_count(self.threads)

    @property
    def is_reference(self) -> bool:
        """Whether tensors go whole through torch, which gives gradients."""
        return self.backend == "torch" and not self.guest

    def device_for(self, pixels: Pixels) -> str:
        """A tensor on any GPU stays there when asked for plain "cuda". Guests move only tiles."""
        own = device_of(pixels)
        stays = self.device in (None, own.partition(":")[0])
        if stays or not (
            self.runtime(own) == "native" or (self.is_reference and is_tensor(pixels))
        ):
            return own
        return str(self.device)

    def place(self, pixels: Pixels) -> Pixels:
        """The pixels where they will run. An array that must move becomes a tensor."""
        pixels = readable(pixels)
        device = self.device_for(pixels)
        if is_tensor(pixels):
            return pixels.to(device)
        if device == "cpu" and not self._runs_whole(device):
            return pixels
        import torch

        whole = np.require(np.atleast_3d(pixels), requirements=("C", "W"))
        # An axis of length 1 counts as contiguous even with a stride that torch refuses.
        return torch.from_numpy(whole.reshape(-1)).view(whole.shape).to(device).movedim(-1, -3)

    def refuse_gradients(self, *tensors: Pixels) -> None:
        if not self.is_reference and any(map(needs_gradients, tensors)):
            remedy = "" if self.guest else 'use backend="torch", or '
            raise ValueError(f"this engine has no gradients: {remedy}detach() the tensor")

    def new_engine(self, model: AnyModel, device: str, strength: float) -> Engine:
        """For placed pixels on this device."""
        runtime = self.runtime(device)
        if isinstance(model, Model) and (runtime == "native" or self._runs_whole(device)):
            _require_device(runtime, device)
            if runtime == "torch":
                from armcuda.engines.torch_engine import TorchEngine

                return TorchEngine(model, device, strength=strength)
            if device == "cpu":
                return CpuEngine(model, self.threads, strength=strength, precision=self.precision)
            from armcuda.engines.cuda.engine import CudaEngine

            return CudaEngine(model, device, strength=strength)
        from armcuda.engines.guests.engine import GuestEngine

        follows_tensor = runtime == "torch" and device != "cpu"
        stays = follows_tensor and self.device in (None, device.partition(":")[0])
        chosen = device if stays else self.device
        return GuestEngine(model, runtime, chosen, self.threads, strength, self.precision)

    def _runs_whole(self, device: str) -> bool:
        """An array that torch is to enlarge on a GPU goes in tiles instead, to bound its memory."""
        return self.is_reference and (device != "cpu" or self.device in (None, "cpu"))


def _usual_backend(device: str) -> str:
    kind = device.partition(":")[0]
    if kind == "cuda" and has_extra("torch"):
        import torch

        # torch calls AMD's cards "cuda" too, but our kernels do not run on them.
        return "native" if torch.version.hip is None else "torch"
    return {"cpu": "native", "cuda": "native", "vulkan": "ncnn"}.get(kind, "torch")


def _require_device(runtime: str, device: str) -> None:
    kind = device.partition(":")[0]
    if not re.fullmatch(r"[a-z]+(:\d+)?", device):
        raise ValueError(f"a device is cpu, cuda[:N], vulkan[:N], mps or xpu, not {device!r}")
    # torch is left to judge its rarer devices.
    if kind not in DEVICES[runtime] and (runtime != "torch" or kind == "vulkan"):
        reached = ", ".join(DEVICES[runtime])
        raise ValueError(f"this runs on the {runtime} backend, which takes {reached}, not {device}")
    if (runtime, kind) == ("native", "cpu"):
        return
    extra = "torch" if runtime == "native" else runtime
    require_extra(extra, f'backend="{runtime}"' if kind == "cpu" else device)
    if kind == "cuda" and extra == "torch":
        from armcuda.engines.cuda.engine import require_cuda

        require_cuda(device, native=runtime == "native")
    elif kind != "cpu":
        from armcuda.models.guests.opening import network_type

        network_type(runtime).require_device(device)


def as_array(result: Pixels) -> Pixels:
    return np.ascontiguousarray(_checked_copy(to_host(result), result))


def _checked_copy(copy: Pixels, result: Pixels) -> Pixels:
    """Copying a result from a GPU has waited for it, so by now an overflow of fp16 is known."""
    if device_of(result).startswith("cuda"):
        from armcuda.engines.cuda.engine import check_overflow

        check_overflow()
    return copy


def bring_back(result: Pixels, original: Pixels, out: Pixels | None) -> Pixels:
    """A placed result in the original's kind and on its device, in `out` if there is one."""
    if is_tensor(original):
        moved = result.to(original.device) if out is None else out.copy_(result)
        return moved if original.is_cuda else _checked_copy(moved, result)
    if is_tensor(result):
        result = as_array(result.movedim(-3, -1).contiguous())
        result = result[:, :, 0] if original.ndim == 2 else result
    if out is None:
        return result.astype(original.dtype, copy=False)
    out[...] = result
    return out
