"""The recipes' losses, on results that are not yet pixel-shuffled."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor

from armcuda.networks.graph import LUMA

LUMA_SHARE = 0.75
RMS_FLOOR = 1e-3  # keeps the gradient finite on a crop that is already exact
LOG_FLOOR = 1.5 / 255  # errors below this no longer raise a crop's weight
PSNR_FLOOR = 0.7 / 255  # the same for "psnr", as soft video is that near its truth
LOG_GAIN = 0.02  # makes the gradient about as large as that of "rms", for the same clipping
STEP_FLOOR = 0.7 / 255  # a crop whose errors jump by much more is detail, and not a smooth area


def loss_of(kind: str, errors: Tensor, scale: int, smoothness: float = 0) -> Tensor:
    """`errors` is `(N, channels * scale**2, H, W)`; it is fastest with its channels last."""
    errors = errors.permute(0, 2, 3, 1)
    if kind == "l1":
        return errors.abs().mean(dtype=torch.float32)
    if kind == "luma" and errors.shape[3] == 3 * scale**2:
        errors = errors @ _luma_weighting(scale).to(errors)
    mean_squares = errors.square().flatten(1).sum(1).float() / errors[0].numel()
    if kind == "psnr":
        return (mean_squares / PSNR_FLOOR**2).log1p().mean() * LOG_GAIN
    if kind == "log":
        return (mean_squares / LOG_FLOOR**2).log1p().mean() * LOG_GAIN + smoothness * _step_loss(
            errors, scale
        )
    return (mean_squares + RMS_FLOOR**2).sqrt().mean()


def _step_loss(errors: Tensor, scale: int) -> Tensor:
    """A codec's steps in a sky are plain to see, and yet a small part of its squared error."""
    # Each input pixel's mean error. As a matrix product, its gradient is several times as fast.
    summing = torch.eye(errors.shape[3] // scale**2).repeat_interleave(scale**2, 0)
    coarse = (errors @ summing.to(errors)).float() / scale**2
    # A crop of one pixel has no neighbours, and so no steps.
    down, across = (
        steps.square().sum((1, 2, 3)) / max(steps[0].numel(), 1)
        for steps in (coarse.diff(dim=1), coarse.diff(dim=2))
    )
    return torch.mean((down + across) / (down + across + STEP_FLOOR**2))


@cache
def _luma_weighting(scale: int) -> Tensor:
    """Maps RGB errors to three values whose mean square blends that of Y with that of RGB."""
    luma = torch.tensor(LUMA)
    form = 3 * LUMA_SHARE * torch.outer(luma, luma) + (1 - LUMA_SHARE) * torch.eye(3)
    return torch.kron(torch.linalg.cholesky(form).contiguous(), torch.eye(scale**2))
