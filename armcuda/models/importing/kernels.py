"""The weights of a convolution, and their rewriting into the forms that a graph has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.models.importing.errors import check_weight_count, intact, supported
from armcuda.networks.kernel_algebra import sub_pixel_kernels, widened
from armcuda.networks.node_checks import MAX_KERNEL, MAX_SCALE
from armcuda.networks.program import Floats


class ConvWeights(NamedTuple):
    kernels: Floats  # [output, input, row, column]
    bias: Floats

    @staticmethod
    def of(kernels: NDArray[Any], bias: NDArray[Any] | None) -> ConvWeights:
        bias = np.zeros(len(kernels)) if bias is None else bias
        intact(bias.shape == (len(kernels),), "a convolution's bias does not fit its weights")
        return ConvWeights(*(np.require(each, np.float32, ["C", "A"]) for each in (kernels, bias)))

    @property
    def side(self) -> int:
        return int(self.kernels.shape[2])

    def then(self, second: ConvWeights) -> ConvWeights:
        """This and a second convolution as one, where nothing is padded between them."""
        side = _checked_side(self.side + second.side - 1)
        shape = (len(second.bias), self.kernels.shape[1], side, side)
        check_weight_count(math.prod(shape))
        kernels = np.zeros(shape, np.float32)
        for y, x in np.ndindex(second.side, second.side):
            share = np.tensordot(second.kernels[:, :, y, x], self.kernels, 1)
            kernels[:, :, y : y + self.side, x : x + self.side] += share
        return ConvWeights(kernels, second.bias + second.kernels.sum((2, 3)) @ self.bias)

    def plus(self, other: ConvWeights) -> ConvWeights:
        """The sum of two convolutions of one source. The other must be no larger."""
        alike = self.kernels.shape[:2] == other.kernels.shape[:2]
        intact(alike, "two branches of a layer differ in their channels")
        return ConvWeights(self.kernels + widened(other.kernels, self.side), self.bias + other.bias)


def same_pads(kernel: Sequence[int], dilation: Sequence[int], more_first: bool) -> list[int]:
    """Top, left, bottom and right, for a result of the source's size."""
    spans = [(size - 1) * step for size, step in zip(kernel, dilation, strict=True)]
    before = [(span + more_first) // 2 for span in spans]
    return before + [span - pad for span, pad in zip(spans, before, strict=True)]


def square_kernels(
    kernels: Floats, pads: Sequence[int], dilation: Sequence[int]
) -> tuple[Floats, int]:
    """The same convolution with an odd, square, dense kernel, and one pad for all sides."""
    intact(min(pads) >= 0 and min(dilation) >= 1, "a convolution has a negative pad or dilation")
    top, left, bottom, right = (max(pads) - pad for pad in pads)
    rows, columns = (
        (size - 1) * step + 1 for size, step in zip(kernels.shape[2:], dilation, strict=True)
    )
    side = _checked_side(top + rows + bottom)
    keeps_size = side == left + columns + right and side % 2 == 1
    supported(keeps_size, "a convolution whose padding changes the picture's shape")
    if kernels.shape[2:] == (side, side):
        return kernels, max(pads)
    check_weight_count(len(kernels) * kernels.shape[1] * side**2)
    dense = np.zeros((*kernels.shape[:2], side, side), np.float32)
    dense[:, :, top : top + rows : dilation[0], left : left + columns : dilation[1]] = kernels
    return dense, max(pads)


def before_shuffle(kernels: Floats, stride: int, pads: Sequence[int]) -> Floats:
    """A transposed convolution's kernels as those of a plain one that a pixel shuffle follows.

    `pads` are what is cut from the top, left, bottom and right of the full result.
    """
    supported(1 <= stride <= MAX_SCALE, f"a transposed convolution of stride {stride}")
    (inputs, outputs, rows, columns), (top, left, bottom, right) = kernels.shape, pads
    supported(
        rows - top - bottom == columns - left - right == stride and min(top, left) >= 0,
        "a transposed convolution that does not enlarge by exactly its stride",
    )
    side = _checked_side(2 * -(-max(pads) // stride) + 1)
    check_weight_count(inputs * outputs * (side * stride) ** 2)
    return sub_pixel_kernels(np.asarray(kernels, np.float32), stride, pads)


def _checked_side(side: int) -> int:
    supported(side <= MAX_KERNEL, f"a convolution over {MAX_KERNEL} pixels wide")
    return side
