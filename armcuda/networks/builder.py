"""The public way to describe a backbone: a function that adds operations to a `Builder`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armcuda.networks.graph import Graph, ValueShape, next_shape
from armcuda.networks.node_checks import LARGEST_FLOAT, check_fields, require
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

LARGEST_FOLD = 4


@dataclass(frozen=True)
class Value:
    """The image, or what an operation made.

    `+`, `-` and `*` take values and constants: one number, or one for each channel.
    """

    builder: Builder
    index: int

    # Makes numpy leave `array * value` to the methods below.
    __array_ufunc__ = None

    @property
    def node(self) -> Node | None:
        return None if self.index == INPUT else self.builder.nodes[self.index - 1]

    @property
    def channels(self) -> int:
        return self.builder.shape(self).channels[0]

    @property
    def zoom(self) -> Fraction:
        """Its size as a multiple of the image's."""
        return Fraction(self.builder.shape(self).zoom, LARGEST_FOLD)

    def __add__(self, other: Value | ArrayLike) -> Value:
        if isinstance(other, Value):
            return self.builder.join(Add, self, other)
        return self.builder.affine(self, shift=other)

    def __mul__(self, other: Value | ArrayLike) -> Value:
        if isinstance(other, Value):
            return self.builder.join(Multiply, self, other)
        return self.builder.affine(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return self * -1

    def __sub__(self, other: Value | ArrayLike) -> Value:
        return self + (-other if isinstance(other, Value) else np.negative(_numbers(other)))

    def __rsub__(self, other: ArrayLike) -> Value:
        return -self + other

    def __truediv__(self, other: ArrayLike) -> Value:
        return self * [1 / x for x in _numbers(other)]


class Builder:
    """Collects the operations of one subnet. The last one added makes the result.

    image: the input.
    channels: of the image and the result, 3 or 1.
    padding: what convolutions read beyond the image's border.
    mean: a colour that is taken from the image and added to the result.
    skip: the interpolation of the image that is added to the result.
    """

    def __init__(self) -> None:
        self.image = Value(self, INPUT)
        self.channels = 3
        self.padding: Padding = "zeros"
        self.mean: Sequence[float] = (0.0, 0.0, 0.0)
        self.skip: Interpolation | Literal["none"] = "none"
        self.nodes: list[Node] = []
        self._shapes: list[ValueShape] = []
        self._layer_count = 0

    def conv(
        self,
        source: Value | Sequence[Value],
        channels: int,
        kernel: int = 3,
        activation: ActivationName | Literal["none"] = "none",
        *,
        name: str | None = None,
        slope: float = 0.1,
        groups: int = 1,
        bias: bool = True,
        residual: Value | None = None,
        upscale: int = 1,
        transposed: bool = False,
        zero_mean: bool = False,
        centred: bool = False,
    ) -> Value:
        """Adds `shuffle(activation(conv(source) + bias + residual))` and returns its value.

        A list of sources is concatenated. `channels` counts what is left after enlarging by
        `upscale`. Layers given the same `name` share their weights.
        """
        name = self._new_name(name)
        require(
            not centred or activation != "none",
            f"layer {name} is centred, which needs a bias and an activation",
        )
        require(
            upscale == 1 or residual is None, f"layer {name} cannot both enlarge and add a residual"
        )
        stride, factor = (upscale, 1) if transposed else (1, upscale)
        fed = self._index(self.concat(source) if isinstance(source, Sequence) else source)
        made = (channels * factor**2,)
        x = self.append(Conv(fed, name, made, kernel, groups, bias, stride, zero_mean))
        if residual is not None:
            x = self.join(Add, x, residual)
        if activation != "none":
            slope = slope if activation == "leaky" else 0.0
            x = self.append(Activate(x.index, activation, name, slope, centred=centred))
        return self.shuffle(x, factor)

    def activate(self, source: Value, function: ActivationName, slope: float = 0.1) -> Value:
        """`slope` is that of "leaky". "prelu" learns one slope for all channels."""
        name = f"prelu{len(self.nodes)}" if function == "prelu" else ""
        slope = slope if function == "leaky" else 0.0
        return self.append(Activate(self._index(source), function, name, slope))

    def prelu(self, source: Value, name: str | None = None) -> Value:
        """Learns a slope for each channel, as the parameter `NAME.slope`."""
        name = name or f"prelu{len(self.nodes)}"
        return self.append(Activate(self._index(source), "prelu", name, per_channel=True))

    def relu(self, source: Value) -> Value:
        return self.activate(source, "relu")

    def silu(self, source: Value) -> Value:
        return self.activate(source, "silu")

    def sigmoid(self, source: Value) -> Value:
        return self.activate(source, "sigmoid")

    def clip(self, source: Value, low: float = 0.0, high: float = 1.0) -> Value:
        bounds = np.clip([low, high], -LARGEST_FLOAT, LARGEST_FLOAT).tolist()
        return self.append(Clip(self._index(source), *map(float, bounds)))

    def affine(self, source: Value, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Value:
        return self.append(Affine(self._index(source), _numbers(scale), _numbers(shift)))

    def join(self, kind: type[Add | Multiply], first: Value, second: Value) -> Value:
        return self.append(kind((self._index(first), self._index(second))))

    def concat(self, sources: Sequence[Value]) -> Value:
        indices = tuple(map(self._index, sources))
        return sources[0] if len(sources) == 1 else self.append(Concat(indices))

    def pad(self, source: Value, mode: Padding) -> Value:
        """The same value, which convolutions read beyond its border in this way."""
        return self.append(Pad(self._index(source), mode))

    def shuffle(self, source: Value, factor: int) -> Value:
        return source if factor == 1 else self.append(Shuffle(self._index(source), factor))

    def unshuffle(self, source: Value, factor: int) -> Value:
        """Only of `image`, by 2 or 4."""
        return source if factor == 1 else self.append(Unshuffle(self._index(source), factor))

    def resize(self, source: Value, factor: int, mode: Interpolation = "nearest") -> Value:
        return self.append(Resize(self._index(source), factor, mode))

    def append(self, node: Node) -> Value:
        self.nodes.append(node)
        return Value(self, len(self.nodes))

    def shape(self, value: Value) -> ValueShape:
        """Worked out only when it is asked for, as `channels` may be set late."""
        shapes = self._shapes = self._shapes or [ValueShape(LARGEST_FOLD, (self.channels,))]
        for node in self.nodes[len(shapes) - 1 : value.index]:
            check_fields(node, len(shapes), 1)
            shapes.append(next_shape(node, shapes))
        return shapes[value.index]

    def finish(self, scale: int) -> list[Node]:
        """The operations so far, with those that `mean`, `padding` and `skip` stand for."""
        mean = _numbers(self.mean)
        nodes: list[Node] = [Affine(INPUT, shift=tuple(-x for x in mean))] if any(mean) else []
        image = padded_image = len(nodes)
        convolved = (node for node in self.nodes if isinstance(node, Conv | Concat))
        if self.padding != "zeros" and any(INPUT in node.operands for node in convolved):
            nodes.append(Pad(image, self.padding))
            padded_image = len(nodes)
        offset = len(nodes)
        for node in self.nodes:
            first = padded_image if isinstance(node, Conv | Concat) else image
            nodes.append(node.reading([each + offset if each else first for each in node.operands]))
        if any(mean):
            nodes.append(Affine(len(nodes), shift=mean))
        if self.skip != "none":
            nodes += [Resize(INPUT, scale, self.skip), Add((len(nodes), len(nodes) + 1))]
        return nodes

    def _new_name(self, given: str | None = None) -> str:
        self._layer_count += 1
        return given or f"layer{self._layer_count - 1}"

    def _index(self, value: Value) -> int:
        require(
            isinstance(value, Value) and value.builder is self,
            f"an operation takes values that this builder made, not {value!r}",
        )
        return value.index


Backbone = Callable[[Builder, int, int], object]


def build_graph(backbone: Backbone, widths: Sequence[int], scale: int, name: str) -> Graph:
    """Calls `backbone(builder, width, scale)` at each width and joins the subnets."""
    if not widths:
        raise ValueError("a supernet needs at least one width")
    builders = [Builder() for _ in widths]
    for builder, width in zip(builders, widths, strict=True):
        backbone(builder, width, scale)
    subnets = [builder.finish(scale) for builder in builders]
    if len({tuple(map(_without_channels, nodes)) for nodes in subnets}) > 1:
        raise ValueError(f"backbone {name} may change only its channel counts with the width")
    nodes = tuple(_joined(versions) for versions in zip(*subnets, strict=True))
    return Graph(name, scale, tuple(widths), nodes, builders[0].channels)


def _without_channels(node: Node) -> Node:
    return replace(node, channels=()) if isinstance(node, Conv) else node


def _joined(versions: Sequence[Node]) -> Node:
    channels = tuple(node.channels[0] for node in versions if isinstance(node, Conv))
    return replace(versions[0], channels=channels) if isinstance(versions[0], Conv) else versions[0]


def _numbers(constant: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(constant, np.float64).reshape(-1).tolist())
