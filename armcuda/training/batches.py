"""The batch of each step, from crops that are made once and may be used several times."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from armcuda.data.inputs import Pair
from armcuda.networks.supernet import Supernet
from armcuda.training.recipes import Recipe

REUSE_GAP = 128  # between two uses of a crop, this many new ones are made
FRAME_GAP = 24  # the same for a sequence, each use of which takes another frame


class Crops(Protocol):
    @property
    def frames(self) -> int:
        """How many pairs a crop has."""

    def crop(self, rng: np.random.Generator) -> list[Pair]: ...


class Batches:
    """A batch depends only on the seed, the rank and the step: what is kept only saves time."""

    def __init__(
        self,
        crops: Crops,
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
        gap = REUSE_GAP if self._crops.frames == 1 else FRAME_GAP
        uses = [
            (place // reuse + place % reuse * gap, place % reuse)
            for place in range(step * size, (step + 1) * size)
        ]
        for passed in range(max(step - 1, 0) * size // reuse, step * size // reuse):
            self._kept.pop(passed, None)
        inputs, wanted = [], []
        for number, reader in uses:
            if number not in self._kept:
                self._kept[number] = self._make(number)
            smalls, targets = self._kept[number]
            frame = (number + reader) % len(smalls)
            inputs.append(smalls[frame])
            wanted.append(targets[frame])
        return torch.stack(inputs).permute(0, 3, 1, 2), torch.stack(wanted).permute(0, 3, 1, 2)

    @torch.no_grad()
    def _make(self, number: int) -> tuple[Tensor, Tensor]:
        pairs = self._crops.crop(np.random.default_rng([self._seed, number, 1 + self._rank]))
        device, scale = self._supernet.first_kernels.device, self._supernet.graph.scale
        small = torch.tensor(np.stack([pair.small for pair in pairs]), device=device) / 255
        target = torch.tensor(np.stack([pair.target for pair in pairs]), device=device)
        # The target as `pixel_unshuffle` orders it, since the last layer's result is left so.
        blocks = target.unflatten(2, (-1, scale)).unflatten(1, (-1, scale))
        unshuffled = blocks.permute(0, 1, 3, 5, 2, 4).flatten(3) / 255
        fixed = self._supernet.fixed_part(small.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return small, unshuffled.sub_(fixed).to(self._wanted_type)
