"""SOAP (Vyas and others, 2024): Adam along the principal axes of each kernel's gradients.

Neighbouring pixels are nearly alike, so a layer's gradient is dominated by a few directions.
Along its principal axes, the faint ones that carry fine detail learn as fast as those.
"""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch import Tensor, nn

from armcuda.training.optimizers import (
    PrefixAdam,
    Prefixes,
    biases_and_slopes,
    gradient_of,
    kernels_by_shape,
)

MOMENTUM = 0.95
MEMORY = 0.99  # of the squares and covariances
DECAY = 0.04
ADAM_RATE_SHARE = 0.2
AXES_EVERY = 64  # steps. Finding them is too slow to do in each.


class Soap:
    """SOAP on the kernels, and Adam on biases and slopes."""

    def __init__(self, weights: dict[str, nn.Parameter], rate: float) -> None:
        self._rate = rate
        self._adam = PrefixAdam(biases_and_slopes(weights), rate * ADAM_RATE_SHARE)
        self._groups = {shape: _Group(group) for shape, group in kernels_by_shape(weights).items()}
        self.state = self._adam.state | {
            f"{shape}.{kind}": tensor
            for shape, group in self._groups.items()
            for kind, tensor in group.state.items()
        }

    @torch.no_grad()
    def step(self, prefixes: Prefixes, rate_share: float) -> None:
        self._adam.step(prefixes, rate_share)
        rate = self._rate * rate_share
        for group in self._groups.values():
            for kernels, update in zip(group.kernels, group.next_updates(), strict=True):
                kernels.mul_(1 - rate * DECAY).sub_(update.view_as(kernels), alpha=rate)


class _Group:
    """Layers of one shape, each as a matrix of outputs by inputs."""

    def __init__(self, kernels: list[nn.Parameter]) -> None:
        self.kernels = kernels
        zeros = torch.zeros_like(torch.stack(list(kernels)).flatten(2))
        self.state = {
            "count": zeros.new_zeros(1),
            "mean": zeros,
            "square": zeros.clone(),  # along the axes
            "output_covariance": zeros @ zeros.mT,
            "input_covariance": zeros.mT @ zeros,
            "output_axes": zeros @ zeros.mT,
            "input_axes": zeros.mT @ zeros,
        }

    def next_updates(self) -> Tensor:
        state, count = self.state, int(self.state["count"].add_(1))
        gradients = torch.stack([gradient_of(each) for each in self.kernels]).flatten(2)
        for side, rows in (("output", gradients), ("input", gradients.mT)):
            covariance = state[f"{side}_covariance"]
            covariance.baddbmm_(rows, rows.mT, beta=MEMORY, alpha=1 - MEMORY)
            # The axes change quickly at first: they are found at steps 1, 2, 4 and so on.
            if count % AXES_EVERY == 0 or count.bit_count() == 1:
                state[f"{side}_axes"].copy_(principal_axes(covariance))
                if dist.is_initialized():
                    # Equal variances leave a choice of axes, and all ranks must make the same.
                    dist.broadcast(state[f"{side}_axes"], 0)
        outputs, inputs = state["output_axes"], state["input_axes"]
        mean = outputs.mT @ state["mean"].lerp_(gradients, 1 - MOMENTUM) @ inputs
        square = state["square"].lerp_((outputs.mT @ gradients @ inputs).square(), 1 - MEMORY)
        spread = (square / (1 - MEMORY**count)).sqrt_().add_(1e-10)
        updates: Tensor = (mean / (1 - MOMENTUM**count) / spread).clamp_(-1, 1)
        return outputs @ updates @ inputs.mT


def principal_axes(covariances: Tensor) -> Tensor:
    """The axes of each matrix as columns, from the least variance to the greatest."""
    sizes = covariances.diagonal(dim1=1, dim2=2).mean(1).clamp_min(1e-30)
    ridge = 1e-6 * torch.eye(covariances.shape[1], device=covariances.device)
    axes: Tensor = torch.linalg.eigh(covariances / sizes[:, None, None] + ridge).eigenvectors
    return axes
