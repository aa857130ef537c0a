"""The operations that a network is made of.

Each node names the values that it reads. Value 0 is the image, and node `i` makes value `i + 1`.
No node changes a value's size, except by a whole factor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

ActivationName = Literal["relu", "leaky", "prelu", "tanh", "sigmoid", "silu"]
Padding = Literal["zeros", "edge", "reflect"]
Interpolation = Literal["nearest", "bilinear", "bicubic"]

INPUT = 0


@dataclass(frozen=True)
class _OfOne:
    source: int

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.source,)

    def reading(self, operands: Sequence[int]) -> Self:
        return replace(self, source=operands[0])


@dataclass(frozen=True)
class _OfSeveral:
    operands: tuple[int, ...]

    def reading(self, operands: Sequence[int]) -> Self:
        return replace(self, operands=tuple(operands))


@dataclass(frozen=True)
class Conv(_OfOne):
    """Reads zeros beyond its source's border, unless that comes from a `Pad`."""

    name: str  # convolutions of one name share their weights
    channels: tuple[int, ...]  # at each width
    kernel: int
    groups: int = 1
    bias: bool = True
    transposed_stride: int = 1  # above 1 it is a transposed convolution, which enlarges by this
    zero_mean: bool = False  # each kernel has its mean removed

    @property
    def transposed(self) -> bool:
        return self.transposed_stride > 1

    @property
    def transposed_padding(self) -> int:
        return (self.kernel - self.transposed_stride + 1) // 2

    @property
    def radius(self) -> int:
        """How far from a pixel it reads, in pixels of its source."""
        if self.transposed:
            return -(-self.transposed_padding // self.transposed_stride)
        return self.kernel // 2


@dataclass(frozen=True)
class Activate(_OfOne):
    function: ActivationName
    name: str = ""  # of PReLU's slopes, and of the bias that `centred` uses
    slope: float = 0.0  # of "leaky"
    per_channel: bool = False  # whether PReLU learns a slope for each channel, or one for all
    centred: bool = False  # function(bias) is subtracted, so that an input of zero gives zero


@dataclass(frozen=True)
class Clip(_OfOne):
    low: float
    high: float


@dataclass(frozen=True)
class Affine(_OfOne):
    """`source * scale + shift`. Each holds one constant, or one for each channel."""

    scale: tuple[float, ...] = (1.0,)
    shift: tuple[float, ...] = (0.0,)


@dataclass(frozen=True)
class Add(_OfSeveral):
    """The sum of two values."""


@dataclass(frozen=True)
class Multiply(_OfSeveral):
    """The product of two values."""


@dataclass(frozen=True)
class Concat(_OfSeveral):
    """The channels of its operands, in order."""


@dataclass(frozen=True)
class Pad(_OfOne):
    """Says what a convolution reads beyond the border, directly or through a `Concat`."""

    mode: Padding


@dataclass(frozen=True)
class Shuffle(_OfOne):
    """torch's `pixel_shuffle`."""

    factor: int


@dataclass(frozen=True)
class Unshuffle(_OfOne):
    """torch's `pixel_unshuffle`, of the image reflected out to a multiple of the factor."""

    factor: int


@dataclass(frozen=True)
class Resize(_OfOne):
    """torch's `interpolate`, without aligned corners."""

    factor: int
    mode: Interpolation


Node = (
    Conv | Activate | Clip | Affine | Add | Multiply | Concat | Pad | Shuffle | Unshuffle | Resize
)
NODE_TYPES: dict[str, type[Node]] = {kind.__name__.lower(): kind for kind in get_args(Node)}


def needed_for(nodes: Sequence[Node], result: int) -> list[int]:
    """In order, the result and the values that it is made from, apart from the image."""
    needed = {result}
    for value in range(result, INPUT, -1):
        if value in needed:
            needed.update(nodes[value - 1].operands)
    return sorted(needed - {INPUT})
