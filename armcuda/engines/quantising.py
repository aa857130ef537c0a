"""Rounds a network to integers, for the engine in `csrc/cpu/int8`.

Each channel's activations get 255 steps over the range that calibration found. Those steps fold
into the next layer's weights, which then get a step for each output.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.networks.program import Activation, Border, Instruction, Program, Skip

Reals = NDArray[np.float64]

# These have twins in `csrc/cpu/int8/kernels.h`.
MAX_LAYERS, LARGEST_PLANE_SCALE, MID_GREY, FRACTION_BITS = 64, 4, 1 << 15, 14
WHITE = 255 << 8  # in 16 bits, as video widens its levels
# AVX2 adds two neighbouring products in 16 bits, so two weights may come to 128 once rounded.
LARGEST_BYTE_WEIGHT = 126
LARGEST_PAIR_WEIGHTS = 1 << 14  # in all, for one output of the first layer
# With a multiplier of at least this, a sum that saturates 16 bits is beyond a byte anyway.
LEAST_MULTIPLIER, LARGEST_SHIFT = 256, 15
# A channel that calibration hardly activated still gets this share of its layer's highest peak.
LEAST_PEAK_SHARE = 1 / 32
# Bytes may end at this share of a peak, as values so high are rare and finer steps help all others.
LEAST_RANGE_SHARE = 0.9
# A leaky channel's sums must fit 16 bits with an eighth of a step or finer as their unit.
MOST_STEPS_OF_SUM = 2048


@dataclass(frozen=True)
class IntegerLayer:
    """The twin of the one in `csrc/cpu/int8/packing.h`, which explains the fields."""

    weights: NDArray[np.int32]
    bias: NDArray[np.int32]
    shift: NDArray[np.int32]
    multiplier: NDArray[np.int32]
    zero: NDArray[np.int32]
    slope: NDArray[np.int32]
    upper: NDArray[np.int32]
    lower: NDArray[np.int32]


class _Coding(NamedTuple):
    """An integer of channel `c` stands for `(integer - zeros[c]) * steps[c]`."""

    steps: Reals
    zeros: Reals


def shape_of_sums(programs: Sequence[Program], channels: int) -> tuple[int, int, int] | None:
    """Branches, layers and channels, or None for a network that the int8 executor cannot run."""
    if not all(_suits_int8(program, channels) for program in programs):
        return None
    widest = programs[-1].instructions
    return len(programs), len(widest), max(layer.outputs for layer in widest[:-1])


def _suits_int8(program: Program, channels: int) -> bool:
    """Whether it is a chain of 3x3 layers, added to bicubic interpolation.

    In colour they may be leaky. On one channel they have ReLU, and enlarge by at most 4.
    """
    *inner, last = layers = program.instructions
    is_chain = (
        (program.fold, program.border) == (1, Border.EDGE)
        and (program.skip, program.skip_weight) == (Skip.BICUBIC, 1)
        and program.scale == last.upscale
        and 0 < len(inner) < MAX_LAYERS
        and inner[0].inputs == channels
        and all(
            (layer.sources, layer.kernel, layer.groups, layer.zoom) == ((value,), 3, 1, 1)
            and not layer.pointwise_operands
            for value, layer in enumerate(layers)
        )
        and all((x.activation, x.border) == (Activation.LEAKY, Border.ZEROS) for x in inner)
    )
    if channels == 3:
        return is_chain and all(np.abs(x.slopes).max() <= 1 for x in inner)
    has_relu = not any(x.slopes.any() or x.offset.max() > 0 for x in inner)
    return is_chain and has_relu and program.scale <= LARGEST_PLANE_SCALE


def quantise_plane(program: Program, peaks: NDArray[np.float32]) -> list[IntegerLayer]:
    """`peaks` is `[layer, channel]`. A network that keeps flat areas exactly still does."""
    return _quantise(program, peaks, _relu_layer)


def quantise_colour(program: Program, sums: NDArray[np.float32]) -> list[IntegerLayer]:
    """`sums` is `[layer, lowest and highest, channel]`. Flat areas stay exact here too."""
    return _quantise(program, sums, _leaky_layer)


def _quantise(
    program: Program,
    limits: NDArray[np.float32],
    make_layer: Callable[[Instruction, Reals, _Coding, bool], tuple[IntegerLayer, _Coding]],
) -> list[IntegerLayer]:
    *inner, last = program.instructions
    means = np.array(program.mean[: inner[0].inputs])
    coding = _Coding(np.full(len(means), 1 / WHITE), means * WHITE - MID_GREY)
    layers: list[IntegerLayer] = []
    for layer, found in zip(inner, limits.astype(np.float64), strict=False):
        made, coding = make_layer(layer, found[..., : layer.outputs], coding, not layers)
        layers.append(made)
    white = float(WHITE << FRACTION_BITS)
    weights, unused = _folded(last, coding) * white, np.zeros(last.outputs)
    units = np.ceil(_least_steps(weights, is_first=False)).clip(1)
    rounded = _rounded(weights, units, (last.bias + last.offset) / units * white, coding)
    return [*layers, _layer(*rounded, unused, units.clip(1, 2**30), *[unused] * 4)]


def _relu_layer(
    layer: Instruction, peaks: Reals, coding: _Coding, is_first: bool
) -> tuple[IntegerLayer, _Coding]:
    steps, zeros = made = _coding_of(layer, peaks)
    bias = (layer.bias + layer.offset) / steps + zeros
    fields = _scaled(layer, coding, steps, bias, np.full(len(steps), LEAST_MULTIPLIER), is_first)
    return _layer(*fields, zeros, *[np.zeros(len(steps))] * 3), made


def _leaky_layer(
    layer: Instruction, sums: Reals, coding: _Coding, is_first: bool
) -> tuple[IntegerLayer, _Coding]:
    """The bias is added after the slope, so that a flat area's sum of 0 is never rounded."""
    slopes, bias = layer.slopes.astype(np.float64), layer.bias.astype(np.float64)
    sums = np.where(slopes != 0, sums, sums.clip(0))
    corners = np.vstack([sums, np.clip(0, *sums)])  # a negative slope is lowest at its bend
    values = np.maximum(corners, slopes * corners) + layer.offset
    # Zero is within the range, as it lies beyond the image.
    lowest, highest = values.min(0, initial=0), values.max(0, initial=0)
    spans, furthest = highest - lowest, np.abs(sums - bias).max(0)
    steps = np.maximum(spans / 254, furthest / MOST_STEPS_OF_SUM).clip(
        max(spans.max() / 2**16, 1e-9)
    )
    zeros = np.round(127.5 - (lowest + highest) / 2 / steps)
    *_, multiplier = fields = _scaled(
        layer, coding, steps, 0 * steps, furthest / steps + LEAST_MULTIPLIER, is_first
    )
    starts = ((np.stack([bias, slopes * bias]) + layer.offset) / steps + zeros) / multiplier
    lines = np.round(np.vstack([slopes, starts]) * 2**15).clip(1 - 2**15, 2**15 - 1)
    return _layer(*fields, zeros, *lines), _Coding(steps, zeros)


def _scaled(
    layer: Instruction, coding: _Coding, steps: Reals, bias: Reals, reach: Reals, is_first: bool
) -> tuple[Reals, Reals, Reals, Reals]:
    """Weights, bias, shift and multiplier. `bias` counts steps; 16 bits hold `reach` of them."""
    weights = _folded(layer, coding) / steps[:, None, None, None]
    least = _least_steps(weights, is_first).clip(2.0**-22)
    shift = np.ceil(np.log2(reach / (least * 2**15))).clip(0, LARGEST_SHIFT)
    multiplier = np.ceil(least * 2 ** (15 + shift)).clip(1, 2**15 - 1)
    # Only a range that is far too small for its weights leaves a multiplier too small.
    units = np.maximum(multiplier / 2 ** (15 + shift), least)
    # The shift rounds down, by half of its step on average.
    return *_rounded(weights, units, bias / units + 2**shift // 2, coding), shift, multiplier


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
