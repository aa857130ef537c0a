"""An ONNX graph as operations of a graph.

Shapes are followed as plain numbers, for the size of picture that the file states or else for an
example. What is left of them is factors, so the network then runs at any size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto

from armcuda.models.importing.builder import (
    Arithmetic,
    Array,
    ImportBuilder,
    Imported,
    channel_constants,
    image_channels,
)
from armcuda.models.importing.errors import (
    UnsupportedError,
    check_operations,
    check_weight_bytes,
    intact,
    supported,
)
from armcuda.models.importing.kernels import same_pads
from armcuda.models.importing.onnx_constants import (
    CALCULATIONS,
    FLOAT_TYPES,
    STANDARD_DOMAINS,
    Attributes,
    Calculator,
    parsed_model,
    placeholder,
    reshaped,
    slices,
    squeezed,
    tensor_array,
    unsqueezed,
)
from armcuda.models.importing.resizing import resized
from armcuda.networks.builder import Value
from armcuda.networks.node_checks import MAX_NODES
from armcuda.networks.nodes import ActivationName, Interpolation, Padding

# Multiples of 4, for an unshuffle, and of no other small number, so that a network which pads to
# such a multiple is seen to do so.
EXAMPLE_SIZE = (4 * 37, 4 * 43)
CHANNEL_AXES = (1, -3)
PADDINGS: dict[str, Padding] = {"constant": "zeros", "edge": "edge", "reflect": "reflect"}
INTERPOLATIONS: dict[str, Interpolation] = {
    "nearest": "nearest",
    "linear": "bilinear",
    "cubic": "bicubic",
}
CENTRED_GRIDS = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")


@dataclass(frozen=True)
class Rearranged:
    """A value on its way through the Reshape, Transpose and Reshape that spell a pixel shuffle."""

    value: Value
    shape: tuple[int, ...]
    transposed_shape: tuple[int, ...] = ()  # just before the Transpose
    order: tuple[int, ...] = ()


def import_onnx(path: Path) -> Imported:
    check_weight_bytes(size := path.stat().st_size)
    model = parsed_model(path.read_bytes())
    graph = model.graph
    supported(len(graph.node) <= 8 * MAX_NODES, f"over {8 * MAX_NODES:,} operations")
    check_operations(map(_full_name, graph.node), {*CALCULATIONS, *OPERATIONS, *REARRANGEMENTS})
    supported(len(graph.output) == 1, "several outputs")
    opset = max(each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS)
    reader = _Reader(graph, opset, Calculator(size))
    for node in graph.node:
        reader.follow(node)
    result = reader.resolved(reader.values[graph.output[0].name])
    intact(isinstance(result, Value), "its result does not depend on the picture")
    return reader.net.imported(result, "convolutional network")


class _Reader:
    def __init__(self, graph: GraphProto, opset: int, calculator: Calculator) -> None:
        self.values: dict[str, Any] = {each.name: tensor_array(each) for each in graph.initializer}
        inputs = [each for each in graph.input if each.name not in self.values]
        supported(len(inputs) == 1, "several inputs")
        port = inputs[0].type.tensor_type
        supported(port.elem_type in FLOAT_TYPES, "an input of integers, not of floats from 0 to 1")
        stated = [each.dim_value for each in port.shape.dim[:5]] or [0] * 4
        planar = len(stated) == 4 and (stated[1] in (1, 3) or stated[3] not in (1, 3))
        supported(planar, "an input other than (batch, channels, height, width)")
        usual = (1, self._convolved_channels(graph), *EXAMPLE_SIZE)
        shape = [size if size > 0 else other for size, other in zip(stated, usual, strict=True)]
        self._batch, self._size, self._opset = shape[0], shape[2:], opset
        self.net, self._calculator = ImportBuilder(shape[1]), calculator
        self.values[inputs[0].name] = self.net.image

    def follow(self, node: NodeProto) -> None:
        kind, attributes = node.op_type, Attributes(node)
        inputs = [self.values[name] if name else None for name in node.input]
        decisive = inputs[:1] if kind == "CastLike" else inputs
        made: Any
        if kind != "Shape" and not any(isinstance(x, Value | Rearranged) for x in decisive):
            supported(kind in CALCULATIONS, f"the operation {kind} on constants")
            made = CALCULATIONS[kind](self._calculator, attributes, *inputs)
        elif kind in REARRANGEMENTS:
            made = REARRANGEMENTS[kind](self, attributes, self._rearranged(inputs[0]), *inputs[1:])
        else:
            supported(kind in OPERATIONS, f"the operation {kind}")
            made = OPERATIONS[kind](self, attributes, *map(self.resolved, inputs))
        attributes.check_all_read()
        self.values.update(
            zip(node.output, made if isinstance(made, list) else [made], strict=False)
        )

    def resolved(self, x: Any) -> Any:
        """A rearranged value as the shuffle or unshuffle that it must by now amount to."""
        if not isinstance(x, Rearranged):
            return x
        batch, channels, height, width = self._shape(x.value)
        made, split = x.value, x.transposed_shape
        if len(split) == 6:
            up, down = split[2], split[5]
            planes, rest = channels // up**2, (height // down, down, width // down, down)
            patterns: dict[object, tuple[int, bool]] = {
                ((0, 1, 4, 2, 5, 3), (batch, planes, up, up, height, width)): (up, False),
                ((0, 3, 4, 1, 5, 2), (batch, up, up, planes, height, width)): (up, True),
                ((0, 1, 3, 5, 2, 4), (batch, channels, *rest)): (-down, False),
                ((0, 3, 5, 1, 2, 4), (batch, channels, *rest)): (-down, True),
            }
            factor, channels_last = patterns.get((x.order, split), (0, False))
            if factor:
                shuffle = self.net.shuffle if factor > 0 else self.net.unshuffle
                made, split = shuffle(x.value, abs(factor), channels_last), ()
        supported(
            not split and x.shape == self._shape(made),
            "the operations Reshape and Transpose, other than as a pixel shuffle",
        )
        return made

    def shape(self, attributes: Attributes, x: Rearranged) -> Array:
        return np.array(x.shape[attributes.take("start") : attributes.take("end")], np.int64)

    def reshape(self, attributes: Attributes, x: Rearranged, wanted: Array) -> Rearranged:
        return replace(x, shape=reshaped(x.shape, wanted, attributes))

    def unsqueeze(self, attributes: Attributes, x: Rearranged, *axes: Array) -> Rearranged:
        return replace(x, shape=unsqueezed(attributes, placeholder(x.shape), *axes).shape)

    def squeeze(self, attributes: Attributes, x: Rearranged, *axes: Array) -> Rearranged:
        return replace(x, shape=squeezed(attributes, placeholder(x.shape), *axes).shape)

    def transpose(self, attributes: Attributes, x: Rearranged) -> Rearranged:
        supported(not x.order, "the operation Transpose, other than in a pixel shuffle")
        order = tuple(attributes.take("perm", range(len(x.shape))[::-1]))
        return Rearranged(x.value, placeholder(x.shape).transpose(order).shape, x.shape, order)

    def conv(self, attributes: Attributes, x: Value, kernels: Array, bias: Any = None) -> Value:
        _check_constant(attributes, kernels, bias)
        attributes.take("kernel_shape")
        attributes.expect("strides", [1, 1])
        dilation, pads = attributes.take("dilations", [1, 1]), attributes.take("pads", [0] * 4)
        if (automatic := attributes.take("auto_pad", "NOTSET")).startswith("SAME"):
            pads = same_pads(kernels.shape[2:], dilation, more_first=automatic == "SAME_LOWER")
        return self.net.convolve(x, kernels, bias, pads, dilation, attributes.take("group", 1))

    def conv_transpose(
        self, attributes: Attributes, x: Value, kernels: Array, bias: Any = None
    ) -> Value:
        _check_constant(attributes, kernels, bias)
        attributes.take("kernel_shape")
        for name, usual in (("dilations", [1, 1]), ("group", 1), ("auto_pad", "NOTSET")):
            attributes.expect(name, usual)
        strides = attributes.take("strides", [1, 1])
        supported(strides[0] == strides[1], f"ConvTranspose with strides = {strides}")
        extra = [0, 0, *attributes.take("output_padding", [0, 0])]
        pads = np.subtract(attributes.take("pads", [0] * 4), extra).tolist()
        return self.net.convolve_transposed(x, kernels, bias, strides[0], pads)

    def activate(self, _: Attributes, x: Value, *, function: ActivationName) -> Value:
        return self.net.activate(x, function)

    def leaky_relu(self, attributes: Attributes, x: Value) -> Value:
        return self.net.activate(x, "leaky", attributes.take("alpha", 0.01))

    def swish(self, attributes: Attributes, x: Value) -> Value:
        attributes.expect("alpha", 1)
        return self.net.activate(x, "silu")

    def prelu(self, attributes: Attributes, x: Value, slopes: Array) -> Value:
        _check_constant(attributes, slopes)
        return self.net.learned_prelu(x, channel_constants(slopes))

    def clip(self, attributes: Attributes, x: Value, low: Any = None, high: Any = None) -> Value:
        _check_constant(attributes, low, high)
        low = attributes.take("min", -np.inf if low is None else low.item())
        high = attributes.take("max", np.inf if high is None else high.item())
        return self.net.clip(x, low, high)

    def batch_norm(self, attributes: Attributes, x: Value, *statistics: Array) -> Value:
        attributes.take("momentum")
        attributes.expect("training_mode", 0)
        return self.net.normalise(x, statistics, attributes.take("epsilon", 1e-5))

    def calculate(self, _: Attributes, *operands: Any, kind: Arithmetic) -> Any:
        return reduce(partial(self.net.calculate, kind), operands)

    def cast(self, attributes: Attributes, x: Value, like: Any = None) -> Value:
        attributes.take("saturate")
        to_floats = attributes.take("to", FLOAT_TYPES[0]) in FLOAT_TYPES
        supported(
            to_floats and getattr(like, "dtype", np.dtype("f")).kind in "fV", "integer pixels"
        )
        return x

    def concat(self, attributes: Attributes, *sources: Value) -> Value:
        _check_channel_axis(attributes)
        supported(all(isinstance(x, Value) for x in sources), "Concat with a constant")
        return self.net.concat(sources)

    def split(self, attributes: Attributes, x: Value, sizes: Array | None = None) -> list[Value]:
        _check_channel_axis(attributes)
        count = attributes.take("num_outputs", attributes.output_count)
        sizes = attributes.take("split", sizes)
        equal = range(0, x.channels, -(-x.channels // count))[1:]
        parts = np.split(np.arange(x.channels), equal if sizes is None else np.cumsum(sizes[:-1]))
        return [self.net.select(x, part) for part in parts]

    def gather(self, attributes: Attributes, x: Value, indices: Array) -> Value:
        _check_channel_axis(attributes)
        supported(np.ndim(indices) == 1, "Gather, other than of a list of channels")
        return self.net.select(x, np.arange(x.channels)[indices])

    def slice(self, attributes: Attributes, x: Value, *bounds: Array) -> Value:
        whole = [range(size) for size in self._shape(x)]
        kept = [
            axis[part] for axis, part in zip(whole, slices(attributes, 4, *bounds), strict=True)
        ]
        supported(kept[0] == whole[0] and kept[2:] == whole[2:], "a Slice that crops the picture")
        return self.net.select(x, kept[1])

    def pad(
        self, attributes: Attributes, x: Value, pads: Any = None, fill: Any = None, axes: Any = None
    ) -> Value:
        margins, mode = np.zeros((2, 4), np.int64), attributes.take("mode", "constant")
        margins[:, range(4) if axes is None else axes] = np.reshape(
            attributes.take("pads", pads), (2, -1)
        )
        supported(mode in PADDINGS, f"Pad with mode = {mode}")
        supported(not np.any(attributes.take("value", fill)), "Pad with anything but zeros")
        even = not margins[:, :2].any() and not np.ptp(margins[:, 2:])
        supported(even, "a Pad that differs from side to side")
        return self.net.padded(x, int(margins[0, 2]), PADDINGS[mode])

    def resize(self, attributes: Attributes, x: Value, *amounts: Array | None) -> Value:
        """Also Upsample, which like the first Resize has no region before its scales."""
        is_old = self._opset < 11
        scales, sizes = (*amounts[0 if is_old else 1 :], None, None)[:2]
        axes, factors = list(attributes.take("axes", range(4))), np.ones(4)
        if sizes is not None and sizes.size:
            factors[axes] = sizes / np.array(self._shape(x))[axes]
        else:
            factors[axes] = attributes.take("scales", scales)
        supported((factors[:2] == 1).all(), "a Resize of the channels")
        mode = _interpolation(attributes, is_old, factors[2])
        return resized(self.net, x, factors[2:].tolist(), mode)

    def depth_to_space(self, attributes: Attributes, x: Value) -> Value:
        channels_last = attributes.take("mode", "DCR") == "DCR"
        shuffle = self.net.shuffle if attributes.kind == "DepthToSpace" else self.net.unshuffle
        return shuffle(x, attributes.take("blocksize"), channels_last)

    def _shape(self, x: Value) -> tuple[int, ...]:
        sides = (int(side * x.zoom) + 2 * self.net.margin(x) for side in self._size)
        return (self._batch, x.channels, *sides)

    def _rearranged(self, x: Any) -> Rearranged:
        if isinstance(x, Rearranged):
            return x
        return Rearranged(x, self._shape(x) if isinstance(x, Value) else x.shape)

    def _convolved_channels(self, graph: GraphProto) -> int:
        first = next((node.input[1] for node in graph.node if node.op_type == "Conv"), "")
        return image_channels(self.values[first].shape[1]) if first in self.values else 3


def _interpolation(attributes: Attributes, is_old: bool, factor: float) -> Interpolation:
    mode, rounding = attributes.take("mode", "nearest"), attributes.take("nearest_mode")
    grid = "asymmetric" if is_old else "half_pixel"
    grid = attributes.take("coordinate_transformation_mode", grid)
    rounding = "floor" if is_old else rounding or "round_prefer_floor"
    cubic_slope = attributes.take("cubic_coeff_a", -0.75)
    for name, usual in (("antialias", 0), ("keep_aspect_ratio_policy", "stretch")):
        attributes.expect(name, usual)
    attributes.take("extrapolation_value")
    attributes.expect("exclude_outside", 0)
    supported(mode in INTERPOLATIONS, f"Resize with mode = {mode}")
    supported(mode != "cubic" or cubic_slope == -0.75, f"Resize with cubic_coeff_a = {cubic_slope}")
    if mode != "nearest":
        supported(grid in CENTRED_GRIDS, f"a {mode} Resize with {grid} coordinates")
    elif grid in CENTRED_GRIDS:
        supported(rounding.startswith("round"), f"a nearest Resize with {grid} and {rounding}")
    else:
        # By 2, the only halfway point rounds down too.
        floors = rounding == "floor" or (rounding, factor) == ("round_prefer_floor", 2)
        from_corner = grid == "asymmetric" or (grid, rounding) == ("tf_half_pixel_for_nn", "floor")
        supported(from_corner and floors, f"a nearest Resize with {grid} and {rounding}")
    return INTERPOLATIONS[mode]


def _check_constant(attributes: Attributes, *operands: Any) -> None:
    if any(isinstance(each, Value) for each in operands):
        raise UnsupportedError(f"{attributes.kind} with weights that depend on the picture")


def _check_channel_axis(attributes: Attributes) -> None:
    along_channels = attributes.take("axis", 0) in CHANNEL_AXES
    supported(along_channels, f"{attributes.kind} along anything but the channels")


def _full_name(node: NodeProto) -> str:
    return f"{node.op_type}" if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "Shape": _Reader.shape,
    "Reshape": _Reader.reshape,
    "Unsqueeze": _Reader.unsqueeze,
    "Squeeze": _Reader.squeeze,
    "Transpose": _Reader.transpose,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Conv": _Reader.conv,
    "ConvTranspose": _Reader.conv_transpose,
    "Relu": partial(_Reader.activate, function="relu"),
    "Sigmoid": partial(_Reader.activate, function="sigmoid"),
    "Tanh": partial(_Reader.activate, function="tanh"),
    "LeakyRelu": _Reader.leaky_relu,
    "Swish": _Reader.swish,
    "PRelu": _Reader.prelu,
    "Clip": _Reader.clip,
    "BatchNormalization": _Reader.batch_norm,
    "Add": partial(_Reader.calculate, kind="add"),
    "Sum": partial(_Reader.calculate, kind="add"),
    "Sub": partial(_Reader.calculate, kind="subtract"),
    "Mul": partial(_Reader.calculate, kind="multiply"),
    "Div": partial(_Reader.calculate, kind="divide"),
    "Max": partial(_Reader.calculate, kind="maximum"),
    "Min": partial(_Reader.calculate, kind="minimum"),
    "Neg": lambda _reader, _, x: -x,
    "Identity": lambda _reader, _, x: x,
    "Cast": _Reader.cast,
    "CastLike": _Reader.cast,
    "Concat": _Reader.concat,
    "Split": _Reader.split,
    "Gather": _Reader.gather,
    "Slice": _Reader.slice,
    "Pad": _Reader.pad,
    "Resize": _Reader.resize,
    "Upsample": _Reader.resize,
    "DepthToSpace": _Reader.depth_to_space,
    "SpaceToDepth": _Reader.depth_to_space,
}
