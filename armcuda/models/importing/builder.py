"""A `Builder` for another framework's operations, which come with their weights.

There, padding makes a value larger and a convolution makes it smaller. In a graph sizes never
change, so a padded value has a margin here until convolutions have used that up.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armcuda.models.importing.errors import (
    UnsupportedError,
    check_channels,
    check_weight_count,
    intact,
    supported,
)
from armcuda.models.importing.kernels import ConvWeights, before_shuffle, square_kernels
from armcuda.networks.builder import Builder, Value
from armcuda.networks.graph import Graph
from armcuda.networks.node_checks import MAX_CHANNELS, MAX_NODES, MAX_SCALE
from armcuda.networks.nodes import (
    INPUT,
    Activate,
    Add,
    Affine,
    Concat,
    Conv,
    Multiply,
    Node,
    Padding,
    needed_for,
)
from armcuda.networks.program import Floats

Array = NDArray[Any]
Arithmetic = Literal["add", "subtract", "multiply", "divide", "maximum", "minimum"]
Imported = tuple[Graph, dict[str, Floats]]


class ImportBuilder(Builder):
    def __init__(self, channels: int) -> None:
        super().__init__()
        check_channels(channels)
        self.channels, self._weight_count = channels, 0
        self._convolutions: dict[int, ConvWeights] = {}
        self._slopes: dict[int, Floats] = {}
        self._margins: Counter[int] = Counter()

    def margin(self, value: Value) -> int:
        return self._margins[value.index]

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
        inputs, first = kernels.shape[1] * groups, source.node
        if source == self.image:
            check_channels(inputs)
        intact(inputs == source.channels, f"a layer of {inputs} channels gets {source.channels}")
        pads = [kernels.shape[2] // 2] * 4 if pads is None else pads
        kernels, pad = square_kernels(kernels, pads, dilation)
        self._count_weights(kernels.size)
        own, fed = ConvWeights.of(kernels, bias), self._index(source) if pad else source.index
        margin = self.margin(source) + pad - own.side // 2
        supported(margin >= 0, "convolutions without padding, which shrink the picture")
        if isinstance(first, Conv) and self.margin(source):
            supported(groups == first.groups == 1, "one padding for several grouped convolutions")
            own, fed = self._composed(self._convolutions[fed], own), first.source
        made = self.append(Conv(fed, self._new_name(), (len(own.bias),), own.side, groups))
        self._convolutions[made.index], self._margins[made.index] = own, margin
        return made

    def convolve_transposed(
        self, source: Value, kernels: Array, bias: Array | None, stride: int, pads: Sequence[int]
    ) -> Value:
        """`kernels` are `[input, output, row, column]`."""
        intact(kernels.ndim == 4 and kernels.size, "a convolution's weights are not 2D kernels")
        plain = before_shuffle(kernels, stride, pads)
        bias = None if bias is None else bias[:MAX_CHANNELS].repeat(stride**2)
        return self.shuffle(self.convolve(source, plain, bias), stride)

    def padded(self, source: Value, margin: int, mode: Padding) -> Value:
        if margin == 0:
            return source
        supported(margin > 0, "a crop of the picture")
        self._margins[(made := self.pad(source, mode)).index] = margin
        return made

    def learned_prelu(self, source: Value, slopes: Array) -> Value:
        intact(slopes.size in (1, source.channels), "a PReLU has the wrong number of slopes")
        made = self.prelu(source) if slopes.size > 1 else self.activate(source, "prelu")
        self._slopes[made.index] = np.array(slopes, np.float32).reshape(-1)
        return made

    def affine(self, source: Value, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Value:
        scales, shifts = (_per_channel(each, source.channels) for each in (scale, shift))
        self._count_weights(8 * (scales.size + shifts.size))  # as large as Python keeps them
        is_idle = (scales == 1).all() and not shifts.any()
        return source if is_idle else super().affine(source, scales, shifts)

    def normalise(self, source: Value, statistics: Sequence[Array], epsilon: float) -> Value:
        """Batch normalisation, from its scale, shift, mean and variance."""
        scale, shift, mean, variance = (_per_channel(each, source.channels) for each in statistics)
        scale = scale / np.sqrt(variance + epsilon)
        return self.affine(source, scale, shift - mean * scale)

    def join(self, kind: type[Add | Multiply], first: Value, second: Value) -> Value:
        """A single channel is broadcast."""
        channels = max(first.channels, second.channels)
        both = (self.select(x, [0] * channels) if x.channels == 1 else x for x in (first, second))
        return super().join(kind, *both)

    def calculate(self, kind: Arithmetic, first: Value | Array, second: Value | Array) -> Value:
        """Either may be a constant: see `channel_constants`."""
        if kind == "subtract":
            return self.calculate("add", first, -second)
        if kind == "divide":
            if isinstance(second, Value):
                raise UnsupportedError("division by a value")
            return self.calculate("multiply", first, 1 / second.astype(np.float64))
        value, other = (first, second) if isinstance(first, Value) else (second, first)
        if not isinstance(value, Value):
            raise UnsupportedError("arithmetic on constants alone")
        operand = other if isinstance(other, Value) else channel_constants(other)
        if kind in ("add", "multiply"):
            return value + operand if kind == "add" else value * operand
        if isinstance(operand, Value) or operand.size > 1:
            raise UnsupportedError(f"the {kind} of two values, or for each channel")
        bounds = (operand.item(), np.inf) if kind == "maximum" else (-np.inf, operand.item())
        return self.clip(value, *bounds)

    def concat(self, sources: Sequence[Value]) -> Value:
        margin = self.margin(sources[0])
        if len(sources) == 1:
            return sources[0]
        if not margin:
            return super().concat(sources)
        alike = all(self.margin(x) == margin and not isinstance(x.node, Conv) for x in sources)
        supported(alike, "a concatenation of values with different padding")
        self._margins[(made := self.append(Concat(tuple(x.index for x in sources)))).index] = margin
        return made

    def select(self, source: Value, channels: ArrayLike) -> Value:
        """These of its channels, in this order."""
        wanted = np.asarray(channels).reshape(-1, 1)
        intact(0 < len(wanted) <= MAX_CHANNELS, "it selects no channels, or too many")
        if np.array_equal(wanted[:, 0], range(source.channels)):
            return source
        return self.convolve(source, (wanted == np.arange(source.channels))[:, :, None, None], None)

    def shuffle(self, source: Value, factor: int, channels_last: bool = False) -> Value:
        """With `channels_last` the source's order is (row, column, channel), as in TensorFlow."""
        if channels_last:
            source = self.select(source, np.arange(source.channels).reshape(factor**2, -1).T)
        return super().shuffle(source, factor)

    def unshuffle(self, source: Value, factor: int, channels_last: bool = False) -> Value:
        """A graph unshuffles only the image, so constants before this are applied after it."""
        if factor == 1:
            return source
        steps, channels, area = [], source.channels, factor**2
        while isinstance(node := source.node, Affine):
            steps.append(node)
            source = Value(self, node.source)
        x = super().unshuffle(source, factor)
        for step in reversed(steps):
            constants = (np.broadcast_to(each, channels) for each in (step.scale, step.shift))
            x = self.affine(x, *(each.repeat(area) for each in constants))
        return self.select(x, np.arange(x.channels).reshape(-1, area).T) if channels_last else x

    def append(self, node: Node) -> Value:
        supported(len(self.nodes) < MAX_NODES, f"over {MAX_NODES:,} operations")
        made = super().append(node)
        supported(made.zoom <= MAX_SCALE, f"a scale over {MAX_SCALE}")
        return made

    def scale_of(self, unshuffled: Value) -> int:
        """The factor of the shuffle that makes a picture of this value."""
        return math.isqrt(unshuffled.channels // self.channels)

    def imported(self, result: Value, architecture: str) -> Imported:
        """The graph of all that the result needs, and its weights."""
        fed, scale = self.channels, result.zoom
        supported(result.channels == fed, f"a result of {result.channels} channels from {fed}")
        supported(scale.denominator == 1, f"a scale of {scale}")
        self._fold_pointwise_layers(needed_for(self.nodes, self._index(result)))
        places, nodes, weights = {INPUT: INPUT}, [], dict[str, Floats]()
        for place, index in enumerate(needed_for(self.nodes, result.index), 1):
            places[index], node = place, self.nodes[index - 1]
            nodes.append(node.reading([places[operand] for operand in node.operands]))
            if isinstance(node, Conv):
                kernels, bias = self._convolutions[index]
                weights |= {f"{node.name}.weight": kernels, f"{node.name}.bias": bias}
            elif isinstance(node, Activate) and index in self._slopes:
                weights[f"{node.name}.slope"] = self._slopes[index]
        width = next((node.channels for node in nodes if isinstance(node, Conv)), (1,))
        return Graph(architecture, int(scale), width, tuple(nodes), fed), weights

    def _index(self, value: Value) -> int:
        supported(not self.margin(value), "padding that no convolution directly uses up")
        return value.index

    def _fold_pointwise_layers(self, needed: list[int]) -> None:
        """Joins each 1x1 convolution to a convolution just before it, where that saves work."""
        readers = Counter(each for index in needed for each in self.nodes[index - 1].operands)
        for index in needed:
            second = self.nodes[index - 1]
            if not (isinstance(second, Conv) and second.kernel == 1):
                continue
            first = Value(self, second.source).node
            if not (isinstance(first, Conv) and readers[second.source] == 1):
                continue
            before, own = self._convolutions[second.source], self._convolutions[index]
            saves = len(own.bias) * before.kernels[0].size <= before.kernels.size + own.kernels.size
            if saves and first.groups == second.groups == 1:
                self._convolutions[index] = self._composed(before, own)
                self.nodes[index - 1] = replace(first, name=second.name, channels=second.channels)

    def _composed(self, first: ConvWeights, second: ConvWeights) -> ConvWeights:
        side = first.side + second.side - 1
        self._count_weights(len(second.bias) * first.kernels.shape[1] * side**2)
        return first.then(second)

    def _count_weights(self, count: int) -> None:
        """A small file can use one tensor many times."""
        self._weight_count += count
        check_weight_count(self._weight_count)


def image_channels(first_inputs: int) -> int:
    """For a file that does not say, from what its first convolution takes, unshuffled or not."""
    return 1 if first_inputs in (1, 4, 16) else 3


def channel_constants(constant: Array) -> Array:
    """One number, or one for each channel, from what broadcasts to `[1, channels, row, column]`."""
    along_channels = constant.size == 1 or constant.shape[-3:] == (constant.size, 1, 1)
    supported(along_channels, "a constant that varies over the picture")
    return constant.reshape(-1)


def _per_channel(numbers: ArrayLike, channels: int) -> Array:
    intact(np.size(numbers) in (1, channels), "a constant has the wrong number of channels")
    each = np.asarray(numbers, np.float64).reshape(-1)
    return each if np.ptp(each) else each[:1]
