"""What the native engines run. `csrc/core/program.h` has the same types, and explains them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
MAX_ADDENDS = 2
NO_GATE = -1


class Activation(IntEnum):
    NONE = 0
    LEAKY = 1
    TANH = 2
    SIGMOID = 3
    SILU = 4
    CLIP = 5


class Border(IntEnum):
    ZEROS = 0
    EDGE = 1
    REFLECT = 2


class Skip(IntEnum):
    NONE = 0
    BILINEAR = 1
    BICUBIC = 2
    NEAREST = 3


@dataclass(frozen=True)
class Instruction:
    sources: tuple[int, ...]
    addends: tuple[tuple[int, float], ...]
    gate: int
    gate_adds_sum: bool
    inputs: int
    outputs: int
    kernel: int
    groups: int
    upscale: int
    zoom: int
    halo: int
    border: Border
    activation: Activation
    low: float
    high: float
    weights: Floats
    bias: Floats
    slopes: Floats
    offset: Floats

    @property
    def channels(self) -> int:
        """Of the value that it makes, after the shuffle."""
        return self.outputs // self.upscale**2

    @property
    def pointwise_operands(self) -> tuple[int, ...]:
        """The values that are read only at the pixel being made."""
        addends = tuple(value for value, _ in self.addends)
        return addends if self.gate == NO_GATE else (*addends, self.gate)


@dataclass(frozen=True)
class Program:
    scale: int
    fold: int
    border: Border
    mean: tuple[float, ...]
    skip: Skip
    skip_weight: float
    instructions: tuple[Instruction, ...]
