"""The same plan in plain torch: the reference, and the path for gradients and other devices."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from armcuda.engines.engine import UNCHANGED, Route, branch_of_patch
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.models.tables import SCORE_UNIT
from armcuda.networks.graph import LUMA
from armcuda.networks.supernet import Supernet

_FULL_SCALE = {torch.uint8: 255, torch.uint16: 65535}


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN convolves fp32 with only ten bits of each mantissa."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


class TorchEngine:
    """Runs each branch in use on the whole image and keeps its patches: exact, and not fast."""

    def __init__(self, model: Model, device: str, *, strength: float = 1.0) -> None:
        self._model, self._strength = model, strength
        self._supernet = Supernet(model.graph, model.weights).requires_grad_(False).to(device)

    def value_range(self, image: Image) -> tuple[float, float]:
        lowest, highest = image.pixels.detach().aminmax()
        return float(lowest), float(highest)

    def edge_scores(self, image: Image, patch: int, operator: str) -> NDArray[np.int32]:
        return edge_scores(image, patch, operator)

    def upscale(self, image: Image, out: Image, route: Route) -> None:
        # A caller's autocast would take the image's depth down to 8 or 11 bits.
        with torch.autocast(image.pixels.device.type, enabled=False), without_tf32():
            self._upscale(image, out, route)

    def _upscale(self, image: Image, out: Image, route: Route) -> None:
        branches = branch_of_patch(route, self._model, image.shape, partial(edge_scores, image))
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
        out.pixels.copy_(pixels)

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


def edge_scores(image: Image, patch: int, operator: str) -> NDArray[np.int32]:
    unit = _unit_rgb(Image(image.pixels.detach().cpu(), image.bgr))[0]
    red, green, blue = (unit.clamp(0, 1).double() * 255 + 0.5).int()
    grey = (9798 * red + 19235 * green + 3735 * blue + 2**14) >> 15
    mirrored = max(grey.shape) if operator == "seamless" else patch
    (above, below), (left, right) = (_neighbours(size, mirrored) for size in grey.shape)
    if operator in ("laplacian", "seamless"):
        vertical = grey[above] + grey[below]
        doubled = 2 * (2 * (vertical[:, left] + vertical[:, right]) - 8 * grey).abs().clamp(max=255)
    else:
        middle = 2 if operator == "sobel" else 1
        across, down = grey[:, right] - grey[:, left], grey[below] - grey[above]
        doubled = (across[above] + middle * across + across[below]).abs().clamp(max=255)
        doubled += (down[:, left] + middle * down + down[:, right]).abs().clamp(max=255)
    scores = _patch_sums(doubled, patch) * (SCORE_UNIT // 2)
    return (scores // _patch_sums(torch.ones_like(grey), patch)).int().numpy()


def _neighbours(size: int, patch: int) -> tuple[Tensor, Tensor]:
    """The index before and after each one, reflected at the ends of its patch."""
    index = torch.arange(size)
    first = index // patch * patch
    last = (first + patch - 1).clamp(max=size - 1)
    before = torch.where(index > first, index - 1, index + 1)
    after = torch.where(index < last, index + 1, index - 1)
    return before.minimum(last), after.maximum(first)


def _patch_sums(values: Tensor, patch: int) -> Tensor:
    height, width = values.shape
    padded = F.pad(values, (0, -width % patch, 0, -height % patch))
    return padded.view(padded.shape[0] // patch, patch, -1, patch).sum((1, 3))


def _unit_rgb(image: Image) -> Tensor:
    unit: Tensor = image.pixels.float() / _FULL_SCALE.get(image.pixels.dtype, 1)
    return (unit.flip(2) if image.bgr else unit).expand(-1, -1, 3).permute(2, 0, 1)[None]
