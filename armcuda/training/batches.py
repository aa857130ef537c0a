"""The batch of each step, from crops that are made once and may be used several times."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from armcuda.networks.supernet import Supernet
from armcuda.training.crops import CropSource
from armcuda.training.recipes import Recipe

REUSE_GAP = 128  # between two uses of a crop, this many new ones are made


class Batches:
    """A batch depends only on the seed, the rank and the step: what is kept only saves time."""

    def __init__(
        self,
        crops: CropSource,
        supernet: Supernet,
        recipe: Recipe,
        seed: int,
        rank: int,
        wanted_type: torch.dtype,
    ) -> None:
        self._crops, self._supernet, self._recipe = crops, supernet, recipe
        self._seed, self._rank, self._wanted_type = seed, rank, wanted_type
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}

    def at(self, step: int) -> tuple[Tensor, Tensor]:
        """The inputs, and what the network's learned part should give for them. Channels last."""
        size, reuse = self._recipe.batch, self._recipe.reuse
        # Each of `reuse` readers walks through the same endless row of crops, a gap behind the
        # next, and they take turns to fill the batches.
        numbers = [
            place // reuse + place % reuse * REUSE_GAP
            for place in range(step * size, (step + 1) * size)
        ]
        for passed in range(max(step - 1, 0) * size // reuse, step * size // reuse):
            self._kept.pop(passed, None)
        for number in numbers:
            if number not in self._kept:
                self._kept[number] = self._make(number)
        inputs, wanted = zip(*(self._kept[number] for number in numbers), strict=True)
        return torch.stack(inputs).permute(0, 3, 1, 2), torch.stack(wanted).permute(0, 3, 1, 2)

    @torch.no_grad()
    def _make(self, number: int) -> tuple[Tensor, Tensor]:
        pair = self._crops.crop(np.random.default_rng([self._seed, number, 1 + self._rank]))
        device, scale = self._supernet.first_kernels.device, self._supernet.graph.scale
        small, target = (torch.tensor(each, device=device) for each in (pair.small, pair.target))
        small = small / 255
        # The target as `pixel_unshuffle` orders it, since the last layer's result is left so.
        blocks = target.unflatten(1, (-1, scale)).unflatten(0, (-1, scale))
        unshuffled = blocks.permute(0, 2, 4, 1, 3).flatten(2) / 255
        fixed = self._supernet.fixed_part(small[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
        return small, unshuffled.sub_(fixed).to(self._wanted_type)
