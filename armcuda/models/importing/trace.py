"""Follows another framework's operations, with their weights, and makes a graph of them.

There, padding makes a value larger and a convolution makes it smaller. In a graph sizes never
change, so a value here has a `margin` from its padding until convolutions have used that up.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, assert_never

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armcuda.models.importing.errors import (
    UnsupportedError,
    check_channels,
    check_weight_count,
    intact,
    supported,
)
from armcuda.models.importing.kernels import Filter, before_shuffle, centred
from armcuda.networks.graph import Graph
from armcuda.networks.node_checks import (
    LARGEST_FLOAT,
    MAX_CHANNELS,
    MAX_NODES,
    MAX_SCALE,
)
from armcuda.networks.nodes import (
    INPUT,
    Activate,
    ActivationName,
    Add,
    Affine,
    Clip,
    Concat,
    Conv,
    Interpolation,
    Multiply,
    Node,
    Pad,
    Padding,
    Resize,
    Shuffle,
    Unshuffle,
)
from armcuda.networks.program import Floats

Array = NDArray[Any]
Arithmetic = Literal["add", "subtract", "multiply", "divide", "maximum", "minimum"]
Network = tuple[Graph, dict[str, Floats]]


@dataclass(frozen=True)
class Value:
    index: int
    channels: int
    zoom: Fraction = Fraction(1)  # its size as a multiple of the image's, without the margin
    margin: int = 0
    convolved_margin: bool = False  # so only a further convolution, folded in, can use it up


class Trace:
    def __init__(self, channels: int) -> None:
        check_channels(channels)
        self.image = Value(INPUT, channels)
        self._values = [self.image]
        self._nodes: dict[int, Node] = {}
        self._filters: dict[int, Filter] = {}
        self._slopes: dict[int, Floats] = {}
        self._weight_count = 0

    def convolve(
        self,
        source: Value,
        kernels: Array,
        bias: Array | None,
        pads: Sequence[int] | None = None,
        dilation: Sequence[int] = (1, 1),
        groups: int = 1,
    ) -> Value:
        """`pads` are zeros at the top, left, bottom and right. By default they keep the size."""
        intact(kernels.ndim == 4 and kernels.size, "a convolution's weights are not 2D kernels")
        self._check_inputs(source, kernels.shape[1] * groups)
        supported(len(kernels) <= MAX_CHANNELS, f"over {MAX_CHANNELS:,} channels")
        pads = [kernels.shape[2] // 2] * 4 if pads is None else pads
        kernels, pad = centred(kernels, pads, dilation)
        own, source = self._filter(kernels, bias), self.pad(source, pad, "zeros")
        margin, fed = source.margin - own.side // 2, source.index
        supported(margin >= 0, "convolutions without padding, which shrink the picture")
        if source.convolved_margin:
            first = self._nodes[fed]
            assert isinstance(first, Conv)
            supported(groups == first.groups == 1, "one padding for several grouped convolutions")
            own, fed = self._composed(self._filters[fed], own), first.source
        node = Conv(fed, "", (len(own.bias),), own.side, groups)
        made = self._append(node, len(own.bias), source.zoom)
        self._filters[made.index] = own
        return replace(made, margin=margin, convolved_margin=margin > 0)

    def convolve_transposed(
        self, source: Value, kernels: Array, bias: Array | None, stride: int, pads: Sequence[int]
    ) -> Value:
        """`kernels` are `[input, output, row, column]`."""
        intact(kernels.ndim == 4 and kernels.size, "a convolution's weights are not 2D kernels")
        plain = before_shuffle(kernels, stride, pads)
        bias = None if bias is None else bias[:MAX_CHANNELS].repeat(stride**2)
        return self.shuffle(self.convolve(source, plain, bias), stride)

    def pad(self, source: Value, margin: int, mode: Padding) -> Value:
        if margin == 0:
            return source
        supported(margin > 0, "a crop of the picture")
        node = Pad(_unpadded(source), mode)
        return replace(source if mode == "zeros" else self._like(source, node), margin=margin)

    def activate(self, source: Value, function: ActivationName, slope: float = 0.0) -> Value:
        return self._like(source, Activate(_unpadded(source), function, slope=float(slope)))

    def prelu(self, source: Value, slopes: Array) -> Value:
        intact(slopes.size in (1, source.channels), "a PReLU has the wrong number of slopes")
        node = Activate(_unpadded(source), "prelu", per_channel=slopes.size > 1)
        made = self._like(source, node)
        self._slopes[made.index] = np.array(slopes, np.float32).reshape(-1)
        return made

    def clip(self, source: Value, low: float = -np.inf, high: float = np.inf) -> Value:
        bounds = np.clip([low, high], -LARGEST_FLOAT, LARGEST_FLOAT).tolist()
        return self._like(source, Clip(_unpadded(source), *bounds))

    def affine(self, source: Value, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Value:
        scales, shifts = (_per_channel(each, source.channels) for each in (scale, shift))
        self._count_weights(8 * len(scales + shifts))  # as large as Python keeps them
        if (scales, shifts) == ((1,), (0,)):
            return source
        return self._like(source, Affine(_unpadded(source), scales, shifts))

    def normalise(self, source: Value, statistics: Sequence[Array], epsilon: float) -> Value:
        """Batch normalisation, from its scale, shift, mean and variance."""
        scale, shift, mean, variance = (
            np.array(_per_channel(each, source.channels)) for each in statistics
        )
        scale = scale / np.sqrt(variance + epsilon)
        return self.affine(source, scale, shift - mean * scale)

    def add(self, first: Value, second: Value) -> Value:
        return self._join(Add, first, second)

    def multiply(self, first: Value, second: Value) -> Value:
        return self._join(Multiply, first, second)

    def calculate(self, kind: Arithmetic, first: Value | Array, second: Value | Array) -> Value:
        """Either may be a constant: see `channel_constants`."""
        if kind == "subtract":
            negative = self.affine(second, -1) if isinstance(second, Value) else -second
            return self.calculate("add", first, negative)
        if kind == "divide":
            if isinstance(second, Value):
                raise UnsupportedError("division by a value")
            return self.calculate("multiply", first, 1 / second.astype(np.float64))
        value, other = (first, second) if isinstance(first, Value) else (second, first)
        if not isinstance(value, Value):
            raise UnsupportedError("arithmetic on constants alone")
        if isinstance(other, Value):
            supported(kind in ("add", "multiply"), f"the {kind} of two values")
            return self.add(value, other) if kind == "add" else self.multiply(value, other)
        numbers = channel_constants(other)
        match kind:
            case "add":
                return self.affine(value, shift=numbers)
            case "multiply":
                return self.affine(value, numbers)
            case "maximum" | "minimum":
                supported(numbers.size == 1, f"a {kind} for each channel")
                return self.clip(value, **{"low" if kind == "maximum" else "high": numbers.item()})
            case _:
                assert_never(kind)

    def concat(self, sources: Sequence[Value]) -> Value:
        first = sources[0]
        if len(sources) == 1:
            return first
        alike = all(each.margin == first.margin and not each.convolved_margin for each in sources)
        supported(alike, "a concatenation of values with different padding")
        node = Concat(tuple(each.index for each in sources))
        made = self._append(node, sum(each.channels for each in sources), first.zoom)
        return replace(made, margin=first.margin)

    def select(self, source: Value, channels: ArrayLike) -> Value:
        """These of its channels, in this order."""
        wanted = np.asarray(channels).reshape(-1, 1)
        intact(0 < len(wanted) <= MAX_CHANNELS, "it selects no channels, or too many")
        if np.array_equal(wanted[:, 0], range(source.channels)):
            return source
        return self.convolve(source, (wanted == np.arange(source.channels))[:, :, None, None], None)

    def shuffle(self, source: Value, factor: int, channels_last: bool = False) -> Value:
        """With `channels_last` the source's order is (row, column, channel), as in TensorFlow."""
        intact(factor > 0 and source.channels % factor**2 == 0, "a pixel shuffle lacks channels")
        if factor == 1:
            return source
        if channels_last:
            source = self.select(source, np.arange(source.channels).reshape(factor**2, -1).T)
        node = Shuffle(_unpadded(source), factor)
        return self._append(node, source.channels // factor**2, source.zoom * factor)

    def unshuffle(self, source: Value, factor: int, channels_last: bool = False) -> Value:
        if factor == 1:
            return source
        supported(factor in (2, 4), f"a pixel unshuffle by {factor}")
        steps, index = [], _unpadded(source)
        while isinstance(node := self._nodes.get(index), Affine):
            steps.append(node)
            index = node.source
        supported(index == INPUT, "a pixel unshuffle of anything but the input")
        area = factor**2
        x = self._append(Unshuffle(INPUT, factor), source.channels * area, Fraction(1, factor))
        for step in reversed(steps):
            constants = (np.broadcast_to(c, source.channels) for c in (step.scale, step.shift))
            x = self.affine(x, *(each.repeat(area) for each in constants))
        return self.select(x, np.arange(x.channels).reshape(-1, area).T) if channels_last else x

    def enlarge(self, source: Value, factor: int, mode: Interpolation) -> Value:
        if factor == 1:
            return source
        node = Resize(_unpadded(source), factor, mode)
        return self._append(node, source.channels, source.zoom * factor)

    def origin(self, value: Value) -> tuple[Node | None, list[Value]]:
        """The node that makes a value, and what it reads. The image is its own source."""
        node = self._nodes.get(value.index)
        return node, [self._values[index] for index in node.operands] if node else [value]

    def scale_of(self, unshuffled: Value) -> int:
        """The factor of the shuffle that makes a picture of this value."""
        scale = math.isqrt(unshuffled.channels // self.image.channels)
        fits = unshuffled.channels == self.image.channels * scale**2
        supported(fits, "a result with other channels than its input")
        return scale

    def finish(self, result: Value, family: str) -> Network:
        """The graph of all that the result needs, and its weights."""
        fed, scale = self.image.channels, result.zoom
        supported(result.channels == fed, f"a result of {result.channels} channels from {fed}")
        supported(scale.denominator == 1 and scale <= MAX_SCALE, f"a scale of {scale}")
        self._fold_pointwise_layers(self._needed(_unpadded(result)))
        places, nodes, weights = {INPUT: INPUT}, [], {}
        for place, index in enumerate(self._needed(result.index), 1):
            places[index], name = place, f"layer{place}"
            node = _renumbered(self._nodes[index], places)
            if isinstance(node, Conv):
                node = replace(node, name=name)
                weights[f"{name}.weight"], weights[f"{name}.bias"] = self._filters[index]
            elif isinstance(node, Activate) and index in self._slopes:
                node, weights[f"{name}.slope"] = replace(node, name=name), self._slopes[index]
            nodes.append(node)
        width = next((node.channels for node in nodes if isinstance(node, Conv)), (1,))
        return Graph(family, int(scale), width, tuple(nodes), fed), weights

    def _needed(self, result: int) -> list[int]:
        needed = {result}
        for index in range(result, INPUT, -1):
            if index in needed:
                needed.update(self._nodes[index].operands)
        return sorted(needed - {INPUT})

    def _fold_pointwise_layers(self, needed: list[int]) -> None:
        """Joins each 1x1 convolution to a convolution just before it, where that saves work."""
        readers = Counter(operand for index in needed for operand in self._nodes[index].operands)
        for index in needed:
            second = self._nodes[index]
            if not (isinstance(second, Conv) and second.kernel == 1):
                continue
            first = self._nodes.get(second.source)
            if not (isinstance(first, Conv) and readers[second.source] == 1):
                continue
            before, own = self._filters[second.source], self._filters[index]
            saves = len(own.bias) * before.kernels[0].size <= before.kernels.size + own.kernels.size
            if saves and first.groups == second.groups == 1:
                self._filters[index] = self._composed(before, own)
                self._nodes[index] = replace(first, channels=second.channels)

    def _composed(self, first: Filter, second: Filter) -> Filter:
        side = first.side + second.side - 1
        self._count_weights(len(second.bias) * first.kernels.shape[1] * side**2)
        return first.then(second)

    def _filter(self, kernels: Array, bias: Array | None) -> Filter:
        self._count_weights(kernels.size)
        bias = np.zeros(len(kernels)) if bias is None else bias
        intact(bias.shape == (len(kernels),), "a convolution's bias does not fit its weights")
        return Filter(*(np.require(each, np.float32, ["C", "A"]) for each in (kernels, bias)))

    def _count_weights(self, count: int) -> None:
        """A small file can use one tensor many times."""
        self._weight_count += count
        check_weight_count(self._weight_count)

    def _check_inputs(self, source: Value, inputs: int) -> None:
        fits = inputs == source.channels
        if source.index == INPUT:
            check_channels(inputs)
        intact(fits, f"a convolution of {inputs} channels is given {source.channels}")

    def _join(self, kind: type[Add | Multiply], first: Value, second: Value) -> Value:
        channels = max(first.channels, second.channels)
        both = (self.select(x, [0] * channels) if x.channels == 1 else x for x in (first, second))
        return self._append(kind(tuple(map(_unpadded, both))), channels, first.zoom)

    def _like(self, source: Value, node: Node) -> Value:
        return self._append(node, source.channels, source.zoom)

    def _append(self, node: Node, channels: int, zoom: Fraction) -> Value:
        supported(len(self._nodes) < MAX_NODES, f"over {MAX_NODES:,} operations")
        supported(channels <= MAX_CHANNELS, f"over {MAX_CHANNELS:,} channels")
        supported(zoom <= MAX_SCALE, f"a scale over {MAX_SCALE}")
        self._nodes[len(self._nodes) + 1] = node
        self._values.append(Value(len(self._nodes), channels, zoom))
        return self._values[-1]


def image_channels(first_inputs: int) -> int:
    """For a file that does not say, from what its first convolution takes, unshuffled or not."""
    return 1 if first_inputs in (1, 4, 16) else 3


def channel_constants(constant: Array) -> Array:
    """One number, or one for each channel, from what broadcasts to `[1, channels, row, column]`."""
    along_channels = constant.size == 1 or constant.shape[-3:] == (constant.size, 1, 1)
    supported(along_channels, "a constant that varies over the picture")
    return constant.reshape(-1)


def _per_channel(numbers: ArrayLike, channels: int) -> tuple[float, ...]:
    intact(np.size(numbers) in (1, channels), "a constant has the wrong number of channels")
    each = tuple(np.asarray(numbers, np.float64).reshape(-1).tolist())
    return each[:1] if len({*each}) == 1 else each


def _renumbered(node: Node, places: dict[int, int]) -> Node:
    if isinstance(node, Add | Multiply | Concat):
        return replace(node, operands=tuple(places[operand] for operand in node.operands))
    return replace(node, source=places[node.source])


def _unpadded(value: Value) -> int:
    supported(value.margin == 0, "padding that no convolution directly uses up")
    return value.index
