"""The one description of a network, ours or imported, shared by torch and the native engines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, assert_never

from armcuda.networks.node_checks import (
    MAX_CHANNELS,
    MAX_LAYERS,
    MAX_NODES,
    MAX_SCALE,
    MAX_WEIGHTS,
    MAX_WIDTHS,
    check_fields,
    describe,
    is_whole,
    require,
)
from armcuda.networks.nodes import (
    INPUT,
    NODE_TYPES,
    Activate,
    Add,
    Affine,
    Clip,
    Concat,
    Conv,
    Interpolation,
    Multiply,
    Node,
    Pad,
    Resize,
    Shuffle,
    Unshuffle,
)

SCALES = tuple(range(1, MAX_SCALE + 1))
LUMA = (0.299, 0.587, 0.114)


class ValueShape(NamedTuple):
    zoom: int  # the value's size, as a multiple of the image's after any unshuffle
    channels: tuple[int, ...]  # at each width


@dataclass(frozen=True)
class Layer:
    """A convolution in its place in a graph."""

    conv: Conv
    value: int  # the one that it makes
    zoom: int  # of its source
    upscale: int  # its stride, or the factor of the shuffle that follows it

    @property
    def name(self) -> str:
        return self.conv.name


@dataclass(frozen=True)
class Graph:
    """A supernet: `widths[j - 1]` is branch `j`, and branch 0 is interpolation.

    The last node makes the result. A graph may come from a file, so constructing one validates it.
    """

    backbone: str
    scale: int
    widths: tuple[int, ...]
    nodes: tuple[Node, ...]
    channels: int = 3  # of the image and the result: 3, or 1 for a grey model

    def __post_init__(self) -> None:
        self._check_header()
        for value, node in enumerate(self.nodes, 1):
            check_fields(node, value, len(self.widths))
        self._check_result()
        self._check_parameters()

    @property
    def branches(self) -> int:
        return len(self.widths) + 1

    def maker(self, value: int) -> Node | None:
        return None if value == INPUT else self.nodes[value - 1]

    @cached_property
    def fold(self) -> int:
        """The factor by which the image is unshuffled, or 1."""
        factors = {node.factor for node in self.nodes if isinstance(node, Unshuffle)}
        require(len(factors) <= 1, "the image can be unshuffled by only one factor")
        return max(factors, default=1)

    @cached_property
    def shapes(self) -> tuple[ValueShape, ...]:
        shapes = [ValueShape(self.fold, (self.channels,) * len(self.widths))]
        for value, node in enumerate(self.nodes, 1):
            shapes.append(next_shape(node, shapes))
            is_within = shapes[-1].zoom <= self.scale * self.fold
            require(is_within, f"{describe(node, value)} enlarges beyond the scale")
        return tuple(shapes)

    @cached_property
    def readers(self) -> tuple[tuple[int, ...], ...]:
        """For each value, the values made from it: twice where a node reads it twice."""
        readers: list[list[int]] = [[] for _ in range(len(self.nodes) + 1)]
        for value, node in enumerate(self.nodes, 1):
            for operand in node.operands:
                readers[operand].append(value)
        return tuple(map(tuple, readers))

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(
            Layer(
                node,
                value,
                self.shapes[node.source].zoom,
                node.transposed_stride * self._shuffled(value),
            )
            for value, node in enumerate(self.nodes, 1)
            if isinstance(node, Conv)
        )

    @cached_property
    def ending(self) -> tuple[int, Interpolation | None]:
        """The result as a value plus an interpolation of the image, before a clip to [0, 1]."""
        value = len(self.nodes)
        while isinstance(node := self.maker(value), Clip) and node.low <= 0 and node.high >= 1:
            value = node.source
        if isinstance(node, Add):
            for learned, other in (node.operands, node.operands[::-1]):
                if other == INPUT:  # at scale 1, every interpolation is the image itself
                    return learned, "bicubic"
                if isinstance(skip := self.maker(other), Resize) and skip.source == INPUT:
                    return learned, skip.mode
        return value, None

    def channel_count(self, value: int, branch: int) -> int:
        return self.shapes[value].channels[branch - 1]

    def weight_shape(self, conv: Conv, branch: int) -> tuple[int, int, int, int]:
        """The prefix of a convolution's weight that a branch uses, in torch's order."""
        fed, made = self.channel_count(conv.source, branch), conv.channels[branch - 1]
        if conv.transposed:
            return fed, made, conv.kernel, conv.kernel
        return made, fed // conv.groups, conv.kernel, conv.kernel

    def parameter_shapes(self, branch: int | None = None) -> dict[str, tuple[int, ...]]:
        """What a branch uses of each parameter. The widest, and default, uses all."""
        branch = branch or len(self.widths)
        shapes: dict[str, tuple[int, ...]] = {}
        for value, node in enumerate(self.nodes, 1):
            own: dict[str, tuple[int, ...]] = {}
            made = self.channel_count(value, branch)
            if isinstance(node, Conv):
                own[f"{node.name}.weight"] = self.weight_shape(node, branch)
                if node.bias:
                    own[f"{node.name}.bias"] = (made,)
            elif isinstance(node, Activate) and node.function == "prelu":
                own[f"{node.name}.slope"] = (made if node.per_channel else 1,)
            for name, shape in own.items():
                known = shapes.setdefault(name, shape)
                differ = f"layers named {name.partition('.')[0]} differ in shape"
                require(known == shape or branch < len(self.widths), differ)
                shapes[name] = tuple(map(max, known, shape))
        return shapes

    def to_dict(self) -> dict[str, Any]:
        nodes = list(map(_node_to_dict, self.nodes))
        header = ("backbone", "scale", "widths", "channels")
        return {name: getattr(self, name) for name in header} | {"nodes": nodes}

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> Graph:
        try:
            nodes = tuple(_node_from_dict(_with_tuples(node)) for node in fields["nodes"])
            return Graph(**{**_with_tuples(fields), "nodes": nodes})
        except (KeyError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"invalid network: malformed description ({error})") from error

    def _shuffled(self, value: int) -> int:
        """The factor of a shuffle that follows the value or its activation, or 1."""
        activated = (each for each in self.readers[value] if isinstance(self.maker(each), Activate))
        followers = (
            self.maker(each) for made in (value, *activated) for each in self.readers[made]
        )
        return next((node.factor for node in followers if isinstance(node, Shuffle)), 1)

    def _check_header(self) -> None:
        require(isinstance(self.backbone, str), "the backbone's name must be text")
        require(
            is_whole(self.scale, 1, MAX_SCALE),
            f"the scale must be a whole number from 1 to {MAX_SCALE}, not {self.scale!r}",
        )
        require(1 <= len(self.widths) <= MAX_WIDTHS, f"it needs 1 to {MAX_WIDTHS} widths")
        require(
            all(is_whole(width, 1, MAX_CHANNELS) for width in self.widths)
            and list(self.widths) == sorted(set(self.widths)),
            f"widths must rise, from 1 to at most {MAX_CHANNELS}, not {self.widths}",
        )
        require(
            is_whole(self.channels, 1, 3) and self.channels != 2,
            f"it must take 1 or 3 channels, not {self.channels!r}",
        )
        require(len(self.nodes) <= MAX_NODES, f"it has over {MAX_NODES} operations")
        layers = sum(isinstance(node, Conv) for node in self.nodes)
        require(1 <= layers <= MAX_LAYERS, f"it needs 1 to {MAX_LAYERS} layers")

    def _check_result(self) -> None:
        zoom, channels = self.shapes[-1]
        require(
            set(channels) == {self.channels}, f"the last layer must make {self.channels} channels"
        )
        require(
            zoom == self.scale * self.fold,
            f"the layers enlarge {zoom / self.fold:g} times, but the scale is {self.scale}",
        )
        for value, node in enumerate(self.nodes[:-1], 1):
            require(any(self.readers[value]), f"nothing uses the result of {describe(node, value)}")

    def _check_parameters(self) -> None:
        shapes, widest = self.parameter_shapes(), len(self.widths)
        for value, node in enumerate(self.nodes, 1):
            if isinstance(node, Activate) and node.centred:
                require(
                    shapes.get(f"{node.name}.bias") == (self.channel_count(value, widest),),
                    f"layer {node.name} is centred, which needs a bias and an activation",
                )
        require(
            self._most_lowered_weights() <= MAX_WEIGHTS, f"it needs over {MAX_WEIGHTS:,} weights"
        )

    def _most_lowered_weights(self) -> int:
        """Any operation may need an identity convolution, and a resize multiplies later kernels."""
        weights, repeats = 0, [1]
        for node, (_, channels) in zip(self.nodes, self.shapes[1:], strict=True):
            repeat = max(repeats[operand] for operand in node.operands)
            repeat *= node.factor if isinstance(node, Resize) else 1
            if isinstance(node, Conv):
                own = math.prod(self.weight_shape(node, len(self.widths))) * node.groups
            else:
                own = channels[-1] ** 2 * (25 if isinstance(node, Resize) else 1)
            weights += own * repeat**2
            repeats.append(1 if isinstance(node, Conv) else repeat)
        return weights


def next_shape(node: Node, earlier: Sequence[ValueShape]) -> ValueShape:
    """Of the value that a node makes, from the shapes of all values before it."""
    where = describe(node, len(earlier))
    shape = _result_shape(node, [earlier[operand] for operand in node.operands], where)
    require(shape.channels[-1] <= MAX_CHANNELS, f"{where} has over {MAX_CHANNELS} channels")
    return shape


def _result_shape(node: Node, operands: list[ValueShape], where: str) -> ValueShape:
    zoom, channels = operands[0]
    require(all(each.zoom == zoom for each in operands), f"{where} joins values of different sizes")
    match node:
        case Conv():
            require(
                all(count % node.groups == 0 for count in (*channels, *node.channels)),
                f"{where} has {node.groups} groups, which do not divide its channels",
            )
            return ValueShape(zoom * node.transposed_stride, node.channels)
        case Activate() | Clip() | Pad():
            return operands[0]
        case Affine():
            require(
                all(
                    len(each) == 1 or {len(each)} == {*channels}
                    for each in (node.scale, node.shift)
                ),
                f"{where} needs one constant, or one for each channel",
            )
            return operands[0]
        case Add() | Multiply():
            require(
                operands[1].channels == channels,
                f"{where} joins a value to one with another number of channels",
            )
            return operands[0]
        case Concat():
            by_width = zip(*(each.channels for each in operands), strict=True)
            return ValueShape(zoom, tuple(map(sum, by_width)))
        case Shuffle():
            area = node.factor**2
            require(
                all(count % area == 0 for count in channels),
                f"{where} needs a multiple of {area} channels",
            )
            return ValueShape(zoom * node.factor, tuple(count // area for count in channels))
        case Unshuffle():
            return ValueShape(
                zoom // node.factor, tuple(count * node.factor**2 for count in channels)
            )
        case Resize():
            return ValueShape(zoom * node.factor, channels)
        case _:
            assert_never(node)


def _node_to_dict(node: Node) -> dict[str, Any]:
    """Files call `transposed_stride` just "stride"."""
    fields = {key.removeprefix("transposed_"): item for key, item in asdict(node).items()}
    return {"kind": type(node).__name__.lower(), **fields}


def _node_from_dict(fields: dict[str, Any]) -> Node:
    kind = fields.pop("kind")
    require(kind in NODE_TYPES, f"the operation {kind!r} is unknown: upgrade armcuda")
    if "stride" in fields:
        fields["transposed_stride"] = fields.pop("stride")
    return NODE_TYPES[kind](**fields)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}
