"""ESRGAN's network of residual-in-residual dense blocks, with Real-ESRGAN and ESRGAN+."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import count, takewhile
from typing import NamedTuple

from armcuda.models.importing.builder import ImportBuilder, Imported
from armcuda.models.importing.errors import supported
from armcuda.models.importing.state_dict import StateDict
from armcuda.networks.builder import Value

NAME = "ESRGAN"
SLOPE = 0.2
RESIDUAL_SHARE = 0.2


class Naming(NamedTuple):
    first: str
    dense: str  # by the block, from 0, and the dense block within it, from 1
    layer: str  # of a dense block, from 1
    trunk: str  # by the number of blocks
    tail: tuple[str, ...]  # in order, all that the layers after the trunk may be called


NAMINGS = (
    # The first ESRGAN, and most of the community's models.
    Naming(
        "model.0",
        "model.1.sub.{}.RDB{}",
        "conv{}.0",
        "model.1.sub.{}",
        tuple(f"model.{index}" for index in range(2, 16)),
    ),
    # The later ESRGAN, BSRGAN and RealSR.
    Naming(
        "conv_first",
        "RRDB_trunk.{}.RDB{}",
        "conv{}",
        "trunk_conv",
        ("upconv1", "upconv2", "upconv3", "HRconv", "conv_last"),
    ),
    # BasicSR and Real-ESRGAN.
    Naming(
        "conv_first",
        "body.{}.rdb{}",
        "conv{}",
        "conv_body",
        ("conv_up1", "conv_up2", "conv_up3", "conv_hr", "conv_last"),
    ),
)


def recognises(state: StateDict) -> bool:
    return any(_block_count(state, naming) for naming in NAMINGS)


def build(state: StateDict) -> list[Imported]:
    naming = next(naming for naming in NAMINGS if _block_count(state, naming))
    *enlarging, refining, last = (state.convolution(name) for name in _tail(state, naming.tail))
    opening, net = state.convolution(naming.first), ImportBuilder(len(last.bias))
    # Real-ESRGAN's x2 and x1 are its x4 on an unshuffled image.
    fold = math.isqrt(opening.kernels.shape[1] // net.image.channels)
    first = x = net.convolve(net.unshuffle(net.image, max(fold, 1)), *opening)
    blocks = _block_count(state, naming)
    for block in range(blocks):
        y = x
        for dense in (1, 2, 3):
            y = _dense_block(net, state, y, naming.dense.format(block, dense), naming.layer)
        x = RESIDUAL_SHARE * y + x
    x = state.convolve(net, naming.trunk.format(blocks), x) + first
    for layer in enlarging:
        if len(layer.bias) > x.channels:
            x = net.shuffle(net.convolve(x, *layer), math.isqrt(len(layer.bias) // x.channels))
        else:
            x = net.convolve(net.resize(x, 2, "nearest"), *layer)
        x = net.activate(x, "leaky", SLOPE)
    x = net.activate(net.convolve(x, *refining), "leaky", SLOPE)
    return [net.imported(net.convolve(x, *last), NAME)]


def _dense_block(net: ImportBuilder, state: StateDict, x: Value, name: str, layer: str) -> Value:
    made, is_plus = [x], state.has_layer(f"{name}.conv1x1")
    for number in range(1, 5):
        y = state.convolve(net, f"{name}.{layer.format(number)}", net.concat(made))
        y = net.activate(y, "leaky", SLOPE)
        if is_plus and number in (2, 4):
            y += state.convolve(net, f"{name}.conv1x1", x) if number == 2 else made[2]
        made.append(y)
    y = state.convolve(net, f"{name}.{layer.format(5)}", net.concat(made))
    return RESIDUAL_SHARE * y + x


def _block_count(state: StateDict, naming: Naming) -> int:
    openings = (f"{naming.dense.format(block, 1)}.{naming.layer.format(1)}" for block in count())
    return len(list(takewhile(state.has_layer, openings)))


def _tail(state: StateDict, names: Iterable[str]) -> list[str]:
    present = [name for name in names if state.has_layer(name)]
    supported(len(present) >= 2, "a variant of ESRGAN with other last layers")
    return present
