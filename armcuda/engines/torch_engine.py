"""The same plan in plain torch: the reference, and the path for gradients and other devices."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.networks.graph import LUMA
from armcuda.networks.supernet import Supernet

_FULL_SCALE = {torch.uint8: 255, torch.uint16: 65535}


_tf32_lock = threading.Lock()
_tf32_before: list[str] = []  # what each open `without_tf32` found, the host program's value first


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN convolves fp32 with only ten bits of each mantissa.

    The flag belongs to the process, so the last thread to leave restores what the first found.
    """
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _tf32_lock:
        _tf32_before.append(convolutions.fp32_precision)
        convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _tf32_lock:
            convolutions.fp32_precision = _tf32_before.pop()


class TorchEngine:
    """Runs each branch in use on the whole image and keeps its patches: exact, and not fast."""

    def __init__(self, model: Model, device: str, *, strength: float = 1.0) -> None:
        self._model, self._strength = model, strength
        self._supernet = Supernet(model.graph, model.weights).requires_grad_(False).to(device)

    def upscale(self, image: Image, out: Image, route: Route) -> None:
        # A caller's autocast would take the image's depth down to 8 or 11 bits.
        exact = without_tf32() if image.pixels.is_cuda else nullcontext()
        with torch.autocast(image.pixels.device.type, enabled=False), exact:
            self._upscale(image, out, route)

    def _upscale(self, image: Image, out: Image, route: Route) -> None:
        branches = branch_of_patch(route, self._model, image)
        unchanged = branches == UNCHANGED
        result = self._mix(_unit_rgb(image), np.where(unchanged, 0, branches))
        pixels = result[0].permute(1, 2, 0)
        if out.pixels.shape[2] == 1:
            pixels = (pixels * pixels.new_tensor(LUMA)).sum(2, keepdim=True)
        pixels = (pixels.flip(2) if out.bgr else pixels).clamp(0, 1)
        if full_scale := _FULL_SCALE.get(out.pixels.dtype):
            pixels = (pixels * full_scale + 0.5).int()
        if unchanged.any():
            kept = self._per_pixel(unchanged, result)[:, :, None]
            pixels = torch.where(kept, out.pixels.to(pixels.dtype), pixels)
        # Through a new view: autograd refuses one that was made before its base had gradients.
        out.pixels[:].copy_(pixels)

    def _mix(self, source: Tensor, branches: NDArray[np.uint8]) -> Tensor:
        first, *others = (int(branch) for branch in np.unique(branches))
        result = self._enlarge(source, first)
        for branch in others:
            owned = self._per_pixel(branches == branch, result)
            result = torch.where(owned, self._enlarge(source, branch), result)
        return result

    def _enlarge(self, source: Tensor, branch: int) -> Tensor:
        seen, is_grey = source, self._model.graph.channels == 1
        if is_grey:
            seen = (source * source.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
        result: Tensor = self._supernet(seen, branch)
        if not is_grey and self._strength == 1:
            return result
        learned = result - self._supernet(seen, 0)
        return torch.add(self._supernet(source, 0), learned, alpha=self._strength)

    def _per_pixel(self, per_patch: NDArray[np.bool], result: Tensor) -> Tensor:
        side = self._model.patch * self._model.scale
        rows, columns = (torch.arange(size) // side for size in result.shape[2:])
        return torch.tensor(per_patch)[rows][:, columns].to(result.device)


def _unit_rgb(image: Image) -> Tensor:
    unit: Tensor = image.pixels.float() / _FULL_SCALE.get(image.pixels.dtype, 1)
    return (unit.flip(2) if image.bgr else unit).expand(-1, -1, 3).permute(2, 0, 1)[None]
