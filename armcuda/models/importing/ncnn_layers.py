"""ncnn's layers as operations of a graph. The numbered settings are those of ncnn's manual."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from pathlib import Path

import numpy as np

from armcuda.models.importing.builder import Arithmetic, Array, ImportBuilder, Imported
from armcuda.models.importing.errors import UnsupportedError, check_operations, supported
from armcuda.models.importing.kernels import same_pads
from armcuda.models.importing.ncnn_file import (
    Layer,
    Weights,
    input_channels,
    parsed_layers,
    read_param,
    weights_beside,
)
from armcuda.models.importing.resizing import resized
from armcuda.networks.builder import Value
from armcuda.networks.nodes import Interpolation, Padding

Blob = Value | Array
SAME_UPPER, SAME_LOWER = -233, -234
SHARE_THE_REST = -233
CHANNEL_AXES = (0, -3)

INTERPOLATIONS: dict[int, Interpolation] = {1: "nearest", 2: "bilinear", 3: "bicubic"}
PADDINGS: dict[int, Padding] = {0: "zeros", 1: "edge", 2: "reflect"}
ARITHMETIC: dict[int, Arithmetic] = {
    0: "add",
    1: "subtract",
    2: "multiply",
    3: "divide",
    4: "maximum",
    5: "minimum",
}
REVERSED_SUBTRACT = 7
LACKING_ACTIVATIONS = {5: "Mish", 6: "HardSwish"}


def import_ncnn(param: Path) -> Imported:
    layers, weights = parsed_layers(read_param(param)), weights_beside(param)
    check_operations((layer.kind for layer in layers), LAYERS)
    supported(sum(layer.kind == "Input" for layer in layers) == 1, "several inputs")
    net = ImportBuilder(input_channels(layers))
    blobs: dict[str, Blob] = {}
    with weights.open("rb") as file:
        reader = _Reader(net, Weights(file))
        for layer in layers:
            made = LAYERS[layer.kind](reader, layer, *(blobs[name] for name in layer.inputs))
            layer.check_all_read()
            each = made if isinstance(made, list) else [made] * len(layer.outputs)
            blobs.update(zip(layer.outputs, each, strict=True))
        reader.weights.check_all_read()
    result = blobs[layers[-1].outputs[0]]
    if not isinstance(result, Value):
        raise ValueError("its last layer makes a constant")
    return net.imported(result, "convolutional network")


class _Reader:
    def __init__(self, net: ImportBuilder, weights: Weights) -> None:
        self.net, self.weights = net, weights
        self._rounded: Value | None = None  # the image, reflected out to a multiple for a Reorg

    def input(self, layer: Layer) -> Value:
        layer.settings.clear()  # a size, which ncnn itself ignores
        return self.net.image

    def convolution(self, layer: Layer, x: Value) -> Value:
        stride, dilation, pads = layer.pair(3), layer.pair(2), _pads(layer)
        supported(stride == (1, 1), f"a convolution of stride {max(stride)}")
        kernels, bias = self._kernels_and_bias(layer)
        if pads[1] in (SAME_UPPER, SAME_LOWER):
            pads = same_pads(kernels.shape[2:], dilation, more_first=pads[1] == SAME_LOWER)
        made = self.net.convolve(x, kernels, bias, pads, dilation, layer.whole(7, 1))
        return self._fused_activation(layer, made)

    def deconvolution(self, layer: Layer, x: Value) -> Value:
        stride, (top, left, bottom, right) = layer.pair(3), _pads(layer)
        regular = stride[0] == stride[1] and layer.pair(2) == (1, 1) and min(top, left) >= 0
        supported(regular, "a Deconvolution that is dilated, uneven or automatically padded")
        pads = (top, left, bottom - layer.whole(19, layer.whole(18)), right - layer.whole(18))
        kernels, bias = self._kernels_and_bias(layer)
        made = self.net.convolve_transposed(x, kernels.swapaxes(0, 1), bias, stride[0], pads)
        return self._fused_activation(layer, made)

    def relu(self, layer: Layer, x: Value) -> Value:
        slope = layer.number(0)
        return self.net.activate(x, "leaky" if slope else "relu", slope)

    def prelu(self, layer: Layer, x: Value) -> Value:
        return self.net.learned_prelu(x, self.weights.plain(layer.whole(0)))

    def clip(self, layer: Layer, x: Value) -> Value:
        return self.net.clip(x, layer.number(0, -np.inf), layer.number(1, np.inf))

    def scale(self, layer: Layer, x: Value) -> Value:
        scales = self.weights.plain(layer.whole(0))
        return self.net.affine(x, scales, self.weights.plain(len(scales)) if layer.whole(1) else 0)

    def batch_norm(self, layer: Layer, x: Value) -> Value:
        scale, mean, variance, shift = (self.weights.plain(layer.whole(0)) for _ in range(4))
        return self.net.normalise(x, (scale, shift, mean, variance), layer.number(1))

    def memory_data(self, layer: Layer) -> Array:
        # ncnn lines a constant of fewer dimensions up with the channels, not with the columns.
        shape = [size for key in (2, 1, 0) if (size := layer.whole(key))]
        read = self.weights.plain if layer.whole(21, 1) else self.weights.tagged
        return read(int(np.prod(shape, dtype=object))).reshape([*shape, 1, 1, 1][:3])

    def binary(self, layer: Layer, first: Blob, second: Blob | None = None) -> Value:
        code, scalar = layer.whole(0), np.array(layer.number(2))
        other = scalar if layer.whole(1) or second is None else second
        if code == REVERSED_SUBTRACT:
            return self.net.calculate("subtract", other, first)
        supported(code in ARITHMETIC, f"BinaryOp of type {code}")
        return self.net.calculate(ARITHMETIC[code], first, other)

    def eltwise(self, layer: Layer, *sources: Value) -> Value:
        code, factors = layer.whole(0), layer.numbers(1) or [1.0] * len(sources)
        supported(code in (0, 1), "the maximum of two values")
        if code == 0:
            return reduce(mul, sources)
        return reduce(add, (x * factor for x, factor in zip(sources, factors, strict=True)))

    def concat(self, layer: Layer, *sources: Value) -> Value:
        supported(layer.whole(0) in CHANNEL_AXES, "Concat along anything but the channels")
        return self.net.concat(sources)

    def slice(self, layer: Layer, x: Value) -> list[Value]:
        supported(layer.whole(1) in CHANNEL_AXES, "Slice along anything but the channels")
        sizes, left, parts = layer.numbers(0), range(x.channels), []
        for index, size in enumerate(sizes):
            count = len(left) // (len(sizes) - index) if size == SHARE_THE_REST else int(size)
            parts.append(self.net.select(x, left[:count]))
            left = left[count:]
        return parts

    def padding(self, layer: Layer, x: Value) -> Value:
        top, bottom, left, right = (layer.whole(key) for key in range(4))
        if x == self.net.image and top == left == 0 < bottom == right and layer.whole(4) == 2:
            self._rounded = self.net.padded(x, bottom, "reflect")
            return self._rounded
        margins = {top, bottom, left, right}
        supported(len(margins) == 1, "Padding that differs from side to side")
        return self.net.padded(x, margins.pop(), PADDINGS[layer.whole(4)])

    def interp(self, layer: Layer, x: Value, *sized_like: Value) -> Value:
        supported(not layer.whole(6), "Interp with aligned corners")
        supported(not (layer.whole(3) or layer.whole(4)), "Interp to a fixed size")
        factors = [layer.number(1, 1), layer.number(2, 1)]
        if layer.whole(5):
            factors = [float(sized_like[0].zoom / x.zoom)] * 2
        return resized(self.net, x, factors, INTERPOLATIONS[layer.whole(0)])

    def pixel_shuffle(self, layer: Layer, x: Value) -> Value:
        return self.net.shuffle(x, layer.whole(0, 1), channels_last=bool(layer.whole(1)))

    def reorg(self, layer: Layer, x: Value) -> Value:
        factor = layer.whole(0, 1)
        # Our own unshuffle rounds the size up in the same way.
        x = self.net.image if x == self._rounded and self.net.margin(x) == factor - 1 else x
        return self.net.unshuffle(x, factor, channels_last=bool(layer.whole(1)))

    def crop(self, _layer: Layer, x: Value, sized_like: Value | None = None) -> Value:
        """A graph cuts off by itself what it added for an unshuffle."""
        supported(self._rounded and sized_like and x.zoom == sized_like.zoom, "a crop")
        return x

    def _kernels_and_bias(self, layer: Layer) -> tuple[Array, Array | None]:
        supported(not layer.whole(8), "weights quantised to int8")
        kernels = self.weights.tagged(layer.whole(6)).reshape(layer.kernel_shape())
        return kernels, self.weights.plain(len(kernels)) if layer.whole(5) else None

    def _fused_activation(self, layer: Layer, x: Value) -> Value:
        code, numbers = layer.whole(9), layer.numbers(10)
        match code:
            case 0:
                return x
            case 1:
                return self.net.activate(x, "relu")
            case 2:
                return self.net.activate(x, "leaky", numbers[0])
            case 3:
                return self.net.clip(x, numbers[0], numbers[1])
            case 4:
                return self.net.activate(x, "sigmoid")
            case _:
                raise UnsupportedError(f"the activation {LACKING_ACTIVATIONS.get(code, code)}")


LAYERS: dict[str, Callable[..., Blob | list[Value]]] = {
    "Input": _Reader.input,
    "Convolution": _Reader.convolution,
    "ConvolutionDepthWise": _Reader.convolution,
    "Deconvolution": _Reader.deconvolution,
    "ReLU": _Reader.relu,
    "PReLU": _Reader.prelu,
    "Sigmoid": lambda reader, _, x: reader.net.activate(x, "sigmoid"),
    "Swish": lambda reader, _, x: reader.net.activate(x, "silu"),
    "TanH": lambda reader, _, x: reader.net.activate(x, "tanh"),
    "Clip": _Reader.clip,
    "Scale": _Reader.scale,
    "BatchNorm": _Reader.batch_norm,
    "Dropout": lambda _reader, layer, x: x * layer.number(0, 1),
    "MemoryData": _Reader.memory_data,
    "BinaryOp": _Reader.binary,
    "Eltwise": _Reader.eltwise,
    "Concat": _Reader.concat,
    "Slice": _Reader.slice,
    "Padding": _Reader.padding,
    "Interp": _Reader.interp,
    "PixelShuffle": _Reader.pixel_shuffle,
    "Reorg": _Reader.reorg,
    "Crop": _Reader.crop,
    "Split": lambda _reader, _layer, x: x,
    "Noop": lambda _reader, _layer, x: x,
}


def _pads(layer: Layer) -> list[int]:
    left = layer.whole(4)
    top = layer.whole(14, left)
    return [top, left, layer.whole(16, top), layer.whole(15, left)]
