"""Rounds a network to integers, for the engine in `csrc/cpu/int8`.

Each channel's activations get 255 steps up to its peak. Those steps fold into the next layer's
weights, which then get a step for each output.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.networks.program import Activation, Border, Instruction, Program, Skip

Reals = NDArray[np.float64]

# These three have twins in `csrc/cpu/int8/kernels.h`.
LARGEST_SCALE, MID_GREY, FRACTION_BITS = 4, 1 << 15, 14
WHITE = 255 << 8  # in 16 bits, as video widens its levels
# AVX2 adds two neighbouring products in 16 bits, so two weights may come to 128 once rounded.
LARGEST_BYTE_WEIGHT = 126
LARGEST_PAIR_WEIGHTS = 1 << 14  # in all, for one output of the first layer
# With a multiplier of at least this, a sum that saturates 16 bits is beyond a byte anyway.
LEAST_MULTIPLIER, LARGEST_SHIFT = 256, 15
# A channel that calibration hardly woke still gets this share of its layer's highest peak.
LEAST_PEAK_SHARE = 1 / 32
# Bytes may end at this share of a peak, as values so high are rare and finer steps help all others.
LEAST_RANGE_SHARE = 0.9


@dataclass(frozen=True)
class IntegerLayer:
    """The twin of the one in `csrc/cpu/int8/packing.h`, which explains the fields."""

    weights: NDArray[np.int32]
    bias: NDArray[np.int32]
    shift: NDArray[np.int32]
    multiplier: NDArray[np.int32]
    zero: NDArray[np.int32]


class _Coding(NamedTuple):
    """An integer of channel `c` stands for `(integer - zeros[c]) * steps[c]`."""

    steps: Reals
    zeros: Reals


def shape_of_peaks(programs: Sequence[Program]) -> tuple[int, int, int] | None:
    """Branches, layers and channels, or None for a network that the int8 engine cannot run."""
    if not all(map(_suits_int8, programs)):
        return None
    widest = programs[-1].instructions
    return len(programs), len(widest), max(layer.outputs for layer in widest[:-1])


def _suits_int8(program: Program) -> bool:
    """Whether it is a chain of 3x3 layers with ReLU, on grey, added to bicubic interpolation."""
    *inner, last = layers = program.instructions
    return (
        (program.fold, program.border) == (1, Border.EDGE)
        and (program.skip, program.skip_weight) == (Skip.BICUBIC, 1)
        and program.scale == last.upscale <= LARGEST_SCALE
        and len(inner) > 0
        and inner[0].inputs == 1
        and all(
            (layer.sources, layer.kernel, layer.groups, layer.zoom) == ((value,), 3, 1, 1)
            and not layer.pointwise_operands
            for value, layer in enumerate(layers)
        )
        and all(
            (layer.activation, layer.border) == (Activation.LEAKY, Border.ZEROS)
            and not layer.slopes.any()
            and layer.offset.max() <= 0
            for layer in inner
        )
    )


def quantise(program: Program, peaks: NDArray[np.float32]) -> list[IntegerLayer]:
    """`peaks` is `[layer, channel]`. A network that keeps flat areas exactly still does."""
    coding = _Coding(np.array([1 / WHITE]), np.array([program.mean[0] * WHITE - MID_GREY]))
    layers: list[IntegerLayer] = []
    for layer, highest in zip(program.instructions[:-1], peaks, strict=False):
        made = _coding_of(layer, highest[: layer.outputs].astype(np.float64))
        steps, zeros = made
        weights = _folded(layer, coding) / steps[:, None, None, None]
        least = _least_steps(weights, is_first=not layers).clip(2.0**-22)
        shift = np.ceil(np.log2(LEAST_MULTIPLIER / (least * 2**15))).clip(0, LARGEST_SHIFT)
        multiplier = np.ceil(least * 2 ** (15 + shift)).clip(1, 2**15 - 1)
        # Only peaks that are far too low for their weights leave a multiplier too small.
        units = np.maximum(multiplier / 2 ** (15 + shift), least)
        # The shift rounds down, by half of its step on average.
        bias = ((layer.bias + layer.offset) / steps + zeros) / units + 2**shift // 2
        layers.append(_layer(*_rounded(weights, units, bias, coding), shift, multiplier, zeros))
        coding = made
    last, white = program.instructions[-1], float(WHITE << FRACTION_BITS)
    weights, unused = _folded(last, coding) * white, np.zeros(last.outputs)
    units = np.ceil(_least_steps(weights, is_first=False)).clip(1)
    bias = (last.bias + last.offset) / units * white
    rounded = _rounded(weights, units, bias, coding)
    return [*layers, _layer(*rounded, unused, units.clip(1, 2**30), unused)]


def _coding_of(layer: Instruction, peaks: Reals) -> _Coding:
    """Byte 0 is the ReLU's floor, and the steps stretch until another is exactly zero.

    Flat areas need the second. To round it instead would move the floor, and change the network.
    """
    depths = -layer.offset.astype(np.float64)
    steps = np.maximum(np.maximum(peaks, depths), max(LEAST_PEAK_SHARE * peaks.max(), 1e-6)) / 255
    zeros = np.floor(depths / steps / LEAST_RANGE_SHARE).clip(0, 255)
    return _Coding(np.where(zeros > 0, depths / zeros.clip(1), steps), zeros)


def _layer(*fields: Reals) -> IntegerLayer:
    return IntegerLayer(*(field.astype(np.int32) for field in fields))


def _folded(layer: Instruction, coding: _Coding) -> Reals:
    return layer.weights.reshape(layer.outputs, layer.inputs, 3, 3) * coding.steps[:, None, None]


def _least_steps(weights: Reals, is_first: bool) -> Reals:
    """For each output, the finest step at which no product or sum can overflow."""
    if is_first:
        return np.asarray(np.abs(weights).sum((1, 2, 3)) / LARGEST_PAIR_WEIGHTS)
    pairs = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), axis=1)
    return np.asarray(np.abs(np.hstack([weights, pairs])).max((1, 2, 3)) / LARGEST_BYTE_WEIGHT)


def _rounded(weights: Reals, units: Reals, bias: Reals, coding: _Coding) -> tuple[Reals, Reals]:
    whole = _round_kernels(weights / units[:, None, None, None])
    return whole, np.round(bias - whole.sum((2, 3)) @ coding.zeros).clip(-(2**30), 2**30)


def _round_kernels(kernels: Reals) -> Reals:
    """Each 3x3 kernel's sum is rounded too, so one that is blind to flat areas stays blind."""
    taps = kernels.reshape(-1, 9)
    low = np.floor(taps)
    raised = np.round(taps.sum(1) - low.sum(1))[:, None]
    by_remainder = np.argsort(np.argsort(low - taps, kind="stable"))
    return np.asarray(low + (by_remainder < raised), np.float64).reshape(kernels.shape)
