"""Wan and others' Swift Parameter-free Attention Network."""

from __future__ import annotations

from armcuda.models.importing.builder import ImportBuilder, Imported
from armcuda.models.importing.kernels import ConvWeights
from armcuda.models.importing.state_dict import StateDict
from armcuda.networks.builder import Value

NAME = "SPAN"
BLOCKS = 6
# Unless it has the key `no_norm`, it takes `(image - MEAN) * RANGE`. Nothing undoes that.
MEAN, RANGE = (0.4488, 0.4371, 0.4040), 255


def recognises(state: StateDict) -> bool:
    layers = ("block_1.c1_r.eval_conv", "block_1.c1_r.sk", "block_1.c1_r")
    return state.has_layer("conv_cat") and any(map(state.has_layer, layers))


def build(state: StateDict) -> list[Imported]:
    """Some trainers leave the normalisation out, and write no key to say so."""
    state.ignore("no_norm")
    return [_network(state, normalises) for normalises in [True, False]["no_norm" in state :]]


def _network(state: StateDict, normalises: bool) -> Imported:
    opening = _fused(state, "conv_1")
    net = ImportBuilder(opening.kernels.shape[1])

    def convolve(name: str, x: Value) -> Value:
        return net.convolve(x, *_fused(state, name))

    x = net.image
    if normalises:
        x = (x - MEAN) * RANGE
    first = x = net.convolve(x, *opening)
    results = []
    for block in (f"block_{number}" for number in range(1, BLOCKS + 1)):
        # The original's SiLU works in place, so the value that it hands on is the activated one.
        opened = net.silu(convolve(f"{block}.c1_r", x))
        y = convolve(f"{block}.c3_r", net.silu(convolve(f"{block}.c2_r", opened)))
        x = (y + x) * (net.sigmoid(y) - 0.5)
        results.append(x)
    x = net.concat([first, convolve("conv_2", x), results[0], opened])
    x = state.convolve(net, "upsampler.0", state.convolve(net, "conv_cat", x))
    return net.imported(net.shuffle(x, net.scale_of(x)), NAME)


def _fused(state: StateDict, name: str) -> ConvWeights:
    """A layer trains as three convolutions in a row beside a fourth, and runs as their sum."""
    if not state.has_layer(f"{name}.sk"):
        return state.convolution(name if state.has_layer(name) else f"{name}.eval_conv")
    # The stored sum is only as new as the last validation.
    state.ignore(f"{name}.eval_conv.weight", f"{name}.eval_conv.bias")
    first, second, third = (state.convolution(f"{name}.conv.{index}") for index in range(3))
    return first.then(second).then(third).plus(state.convolution(f"{name}.sk"))
