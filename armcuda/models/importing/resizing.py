"""Resizing by any factor that leaves a whole scale.

A graph only enlarges. But a network that ends by reducing its result, as Real-ESRGAN's x2 and x3
video models do, can reduce each pixel's square of sub-pixels before it shuffles them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from armcuda.models.importing.builder import ImportBuilder
from armcuda.models.importing.errors import UnsupportedError, supported
from armcuda.networks.builder import Value
from armcuda.networks.kernel_algebra import interpolation_weights
from armcuda.networks.nodes import Add, Interpolation, Resize, Shuffle

REACH = 2  # of the widest interpolation, in sub-pixels


def resized(net: ImportBuilder, x: Value, factors: Sequence[float], mode: Interpolation) -> Value:
    """`factors` are those of the height and the width. Nothing is antialiased."""
    factor, scale = factors[0], factors[0] * x.zoom
    need = f"a {mode} resize by {factors[1]:g} x {factor:g}"
    supported(factor == factors[1] and 0 < scale < 2**31, need)
    if factor >= 1:
        supported(factor == int(factor), f"{need}, which is no whole factor")
        return x if factor == 1 else net.resize(x, int(factor), mode)
    whole = x.zoom.denominator == 1 and abs(scale - round(scale)) < 1e-5 * scale
    if not whole or mode == "nearest" or net.margin(x) or x.channels > 3:
        raise UnsupportedError(need)
    old, new = int(x.zoom), round(scale)
    terms = _terms_before_shuffle(net, x, need)
    squares = sum(terms[1:], terms[0])
    taps, colours = _taps(old, new, mode), np.eye(x.channels)
    middle = np.array([0, 1, 0])
    across = np.einsum("cd,yv,kxua,b->cyxkdvuba", colours, np.eye(old), taps, middle)
    down = np.einsum("cd,kyvb,xu,a->cyxkdvuba", colours, taps, np.eye(new), middle)
    for kernels in (across, down):
        both = net.concat([net.padded(squares, 1, "zeros"), net.padded(squares, 1, "edge")])
        squares = net.convolve(both, kernels.reshape(-1, both.channels, 3, 3), None, [0] * 4)
    return net.shuffle(squares, new)


def _terms_before_shuffle(net: ImportBuilder, x: Value, need: str) -> list[Value]:
    """Values of the image's size, whose sum a pixel shuffle would turn into this one."""
    terms = []
    for index in x.node.operands if isinstance(x.node, Add) else [x.index]:
        node = Value(net, index).node
        if not (isinstance(node, Shuffle) or (isinstance(node, Resize) and node.mode == "nearest")):
            raise UnsupportedError(need)
        supported((source := Value(net, node.source)).zoom == 1, need)
        repeats = int(x.zoom) ** 2 if isinstance(node, Resize) else 1
        terms.append(net.select(source, np.arange(source.channels).repeat(repeats)))
    return terms


def _taps(old: int, new: int, mode: Literal["bilinear", "bicubic"]) -> np.ndarray:
    """By [padding, new sub-pixel, old sub-pixel, neighbour], for zero and then edge padding.

    Beyond the border a tap must read the outermost sub-pixel. Edge padding less zero padding is
    that there, and nothing elsewhere.
    """
    taps = np.zeros((2, new, old, 3))
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    for position in range(-REACH, old + REACH):
        weights = interpolation_weights(np.abs(centres - position), mode)
        neighbour, outermost = position // old + 1, np.clip(position, 0, old - 1)
        taps[0, :, position % old, neighbour] += weights
        taps[:, :, outermost, neighbour] += [-weights, weights]
    return taps
