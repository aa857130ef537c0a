"""Each branch's PSNR during training, on the native engine."""

from __future__ import annotations

from itertools import islice

import numpy as np

from armcuda.calibration.machine import Machine
from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs, Pair
from armcuda.data.metrics import psnr, shave
from armcuda.models.model import Model

MOST_INPUTS = 32
SIDE = 128


class Validation:
    """The middles of a few pictures, so that time and memory stay the same for any folder."""

    def __init__(self, pictures: PictureFolder, inputs: Inputs, machine: Machine) -> None:
        self._machine, scale = machine, pictures.scale
        self._pairs: list[Pair] = []
        for example in islice(pictures, MOST_INPUTS):
            top, left = (max(side // scale - SIDE, 0) // 2 for side in example.truth.shape[:2])
            self._pairs.append(next(inputs.of(example.square(top, left, SIDE, scale), scale)))

    def psnr_per_branch(self, model: Model) -> list[float]:
        upscaler, scale = self._machine.upscaler(model), model.scale
        table = [
            [
                psnr(shave(upscaler(pair.small, branch=branch), scale), shave(pair.target, scale))
                for branch in range(model.branches)
            ]
            for pair in self._pairs
        ]
        return [round(float(mean), 4) for mean in np.mean(table, 0)]
