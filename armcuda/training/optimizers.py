"""Optimizers for weights of which each step uses only a prefix."""

from __future__ import annotations

from collections import defaultdict

import torch
from torch import Tensor, nn

Prefixes = dict[str, tuple[slice, ...]]


class PrefixAdam:
    """Adam on the drawn subnet alone. Stock Adam's momentum would move the rest too."""

    def __init__(self, weights: dict[str, nn.Parameter], rate: float) -> None:
        self._weights, self._rate = weights, rate
        self.state = {
            f"{name}.{kind}": torch.zeros_like(weight)
            for name, weight in weights.items()
            for kind in ("mean", "square", "count")
        }

    @torch.no_grad()
    def step(self, prefixes: Prefixes, rate_share: float) -> None:
        for name, weight in self._weights.items():
            part = prefixes[name]
            gradient = gradient_of(weight)[part]
            mean = self.state[f"{name}.mean"][part].lerp_(gradient, 0.1)
            square = self.state[f"{name}.square"][part].lerp_(gradient.square(), 0.001)
            count = self.state[f"{name}.count"][part].add_(1)
            spread = (square / (1 - 0.999**count)).sqrt_().add_(1e-8)
            weight[part].addcdiv_(mean / (1 - 0.9**count), spread, value=-self._rate * rate_share)


class Muon:
    """Orthogonalised momentum on the kernels, and Adam on biases and slopes.

    The momentum mixes the widths last drawn, so every step serves all the subnets.
    """

    MOMENTUM = 0.95
    DECAY = 0.01
    ADAM_RATE_SHARE = 0.05

    def __init__(
        self, weights: dict[str, nn.Parameter], rate: float, first: nn.Parameter, contrast: float
    ) -> None:
        self._rate, self._contrast = rate, contrast
        self._first = first
        self._adam = PrefixAdam(biases_and_slopes(weights), rate * self.ADAM_RATE_SHARE)
        self._alike = kernels_by_shape(weights)
        self.state = self._adam.state | {
            shape: torch.zeros_like(torch.stack(list(group)).flatten(2))
            for shape, group in self._alike.items()
        }

    @torch.no_grad()
    def step(self, prefixes: Prefixes, rate_share: float) -> None:
        self._adam.step(prefixes, rate_share)
        rate = self._rate * rate_share
        for shape, group in self._alike.items():
            gradients = torch.stack(
                [self._scaled(weight, gradient_of(weight)) for weight in group]
            ).flatten(2)
            momentum = self.state[shape].lerp_(gradients, 1 - self.MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, self.MOMENTUM))
            for weight, update in zip(group, updates, strict=True):
                change = self._scaled(weight, update.reshape(weight.shape))
                weight.mul_(1 - rate * self.DECAY).sub_(change, alpha=rate)

    def _scaled(self, weight: nn.Parameter, kernels: Tensor) -> Tensor:
        return raise_contrast(kernels, self._contrast) if weight is self._first else kernels


def raise_contrast(kernels: Tensor, factor: float) -> Tensor:
    """Multiplies all but each kernel's mean, for the first layer's weights and steps.

    A picture's detail is far weaker than its brightness, so a tanh would hardly bend on it.
    """
    return torch.lerp(kernels.mean((2, 3), keepdim=True), kernels, factor)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings every singular value near 1, by Muon's five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def biases_and_slopes(weights: dict[str, nn.Parameter]) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in weights.items() if weight.dim() == 1}


def kernels_by_shape(weights: dict[str, nn.Parameter]) -> dict[str, list[nn.Parameter]]:
    """Kernels of one shape are updated as one batch."""
    alike = defaultdict(list)
    for weight in weights.values():
        if weight.dim() > 1:
            alike["x".join(map(str, weight.shape))].append(weight)
    return alike


def gradient_of(weight: nn.Parameter) -> Tensor:
    assert weight.grad is not None
    return weight.grad
