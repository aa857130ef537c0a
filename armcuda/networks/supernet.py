"""A graph as a torch module: what the trainer trains and the engines are checked against."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import assert_never

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from armcuda.networks.graph import Graph
from armcuda.networks.nodes import (
    INPUT,
    Activate,
    Add,
    Affine,
    Clip,
    Concat,
    Conv,
    Multiply,
    Node,
    Pad,
    Padding,
    Resize,
    Shuffle,
    Unshuffle,
)


def interpolate(image: Tensor, scale: int, mode: str = "bicubic") -> Tensor:
    size = (image.shape[2] * scale, image.shape[3] * scale)
    if mode == "nearest":
        return F.interpolate(image, size, mode="nearest-exact")
    return F.interpolate(image, size, mode=mode, align_corners=False)


class Supernet(nn.Module):
    """Maps `(N, graph.channels, H, W)` floats in [0, 1] to their unclamped enlargement."""

    def __init__(
        self, graph: Graph, weights: Mapping[str, NDArray[np.float32]] | None = None, seed: int = 0
    ) -> None:
        super().__init__()
        self.graph = graph
        start = (
            _initial_weights(graph, seed)
            if weights is None
            else {name: torch.tensor(weights[name]) for name in graph.parameter_shapes()}
        )
        # torch reserves dots in the names of parameters.
        self.tensors = nn.ParameterDict({name.replace(".", "/"): start[name] for name in start})
        self._prefixes = [
            {name: tuple(map(slice, shape)) for name, shape in graph.parameter_shapes(b).items()}
            for b in range(1, graph.branches)
        ]

    def named_weights(self) -> dict[str, nn.Parameter]:
        return {name.replace("/", "."): tensor for name, tensor in self.tensors.items()}

    @property
    def first_kernels(self) -> nn.Parameter:
        return self.named_weights()[f"{self.graph.layers[0].name}.weight"]

    def export_weights(self) -> dict[str, NDArray[np.float32]]:
        return {
            name: tensor.detach().cpu().numpy().copy()
            for name, tensor in self.named_weights().items()
        }

    def prefixes(self, branch: int) -> dict[str, tuple[slice, ...]]:
        """The part of each parameter that a branch uses."""
        return self._prefixes[branch - 1]

    def forward(self, image: Tensor, branch: int = -1) -> Tensor:
        graph, (_, skip) = self.graph, self.graph.ending
        branch = range(graph.branches)[branch]
        if branch == 0:
            return interpolate(image, graph.scale)
        result = self._learned(image, branch).to(image.dtype)
        return result if skip is None else result + interpolate(image, graph.scale, skip)

    def learned_part(self, image: Tensor, branch: int) -> Tensor:
        """With `fixed_part`, it adds up to `pixel_unshuffle` of the result.

        Training is much faster in this form, as it needs no shuffle and keeps the fixed part.
        """
        graph = self.graph
        last = graph.maker(graph.ending[0])
        if isinstance(last, Shuffle) and (last.factor, graph.fold) == (graph.scale, 1):
            return _Evaluation(self, branch, image).value(last.source)
        result = self._learned(image, branch)
        return F.pixel_unshuffle(result, graph.scale) if graph.scale > 1 else result

    def fixed_part(self, image: Tensor) -> Tensor:
        """The interpolation that the result adds to, unshuffled; zero if there is none."""
        skip = self.graph.ending[1]
        kernels = interpolation_kernels(self.graph.scale, skip or "nearest", image.shape[1])
        kernels = kernels.to(image) * (skip is not None)
        return F.conv2d(F.pad(image, [2] * 4, "replicate"), kernels)

    def _learned(self, image: Tensor, branch: int) -> Tensor:
        graph, (height, width) = self.graph, image.shape[2:]
        whole = _extended(image, (0, -width % graph.fold, 0, -height % graph.fold), "reflect")
        result = _Evaluation(self, branch, whole).value(graph.ending[0])
        if graph.fold == 1:
            return result
        return result[:, :, : height * graph.scale, : width * graph.scale]


class _Evaluation:
    """One branch on one batch."""

    def __init__(self, supernet: Supernet, branch: int, image: Tensor) -> None:
        self._graph, self._branch, self._weights = supernet.graph, branch, supernet.named_weights()
        self._values = {INPUT: image}

    def value(self, wanted: int) -> Tensor:
        graph, values = self._graph, self._values
        for value, node in enumerate(graph.nodes[:wanted], 1):
            values[value] = self._apply(node, [values[operand] for operand in node.operands])
            for operand in {*node.operands}:
                if graph.readers[operand][-1] == value:
                    del values[operand]
        return values[wanted]

    def _apply(self, node: Node, operands: list[Tensor]) -> Tensor:
        x = operands[0]
        match node:
            case Conv() if node is self._graph.layers[0].conv and _is_mixed(x):
                # A half type would round the image's levels, and the zero mean of the kernels.
                half_type = torch.get_autocast_dtype(x.device.type)
                with torch.autocast(x.device.type, enabled=False):
                    return self._convolve(x, node).to(half_type, memory_format=torch.channels_last)
            case Conv():
                return self._convolve(x, node)
            case Activate():
                y = self._activate(x, node)
                if not node.centred:
                    return y
                bias = self._weights[f"{node.name}.bias"][: x.shape[1]].view(1, -1, 1, 1)
                # With channels last, torch adds a whole row far faster than one pixel's values.
                row = (-self._activate(bias, node)).to(y.dtype).flatten().repeat(y.shape[3])
                pixels = y.permute(0, 2, 3, 1)
                return (pixels.flatten(2) + row).view(pixels.shape).permute(0, 3, 1, 2)
            case Clip():
                return x.clamp(node.low, node.high)
            case Affine():
                return x * _constant(node.scale, x) + _constant(node.shift, x)
            case Add():
                return x + operands[1]
            case Multiply():
                return x * operands[1]
            case Concat():
                return torch.cat(operands, 1)
            case Pad():
                return x
            case Shuffle():
                return F.pixel_shuffle(x, node.factor)
            case Unshuffle():
                return F.pixel_unshuffle(x, node.factor)
            case Resize():
                return interpolate(x, node.factor, node.mode)
            case _:
                assert_never(node)

    def _convolve(self, x: Tensor, conv: Conv) -> Tensor:
        first, second, _, _ = self._graph.weight_shape(conv, self._branch)
        weight = self._weights[f"{conv.name}.weight"][:first, :second]
        made = conv.channels[self._branch - 1]
        bias = self._weights[f"{conv.name}.bias"][:made] if conv.bias else None
        if conv.zero_mean:
            weight = weight - weight.mean((2, 3), keepdim=True)
        counts, modes = zip(*self._paddings(conv.source), strict=True)
        margin = 0 if set(modes) == {"zeros"} else conv.radius
        if margin:
            parts = zip(x.split(list(counts), 1), modes, strict=True)
            padded = [_extended(part, (margin,) * 4, mode) for part, mode in parts]
            x = torch.cat(padded, 1) if len(padded) > 1 else padded[0]
        if not conv.transposed:
            return F.conv2d(x, weight, bias, padding=conv.radius - margin, groups=conv.groups)
        stride, padding = conv.transposed_stride, conv.transposed_padding
        extra = 2 * padding + stride - conv.kernel
        return F.conv_transpose2d(x, weight, bias, stride, padding + margin * stride, extra)

    def _paddings(self, value: int) -> list[tuple[int, Padding]]:
        """Runs of the value's channels, each with what lies beyond its border."""
        node = self._graph.maker(value)
        if isinstance(node, Concat):
            return [run for operand in node.operands for run in self._paddings(operand)]
        count = self._graph.channel_count(value, self._branch)
        return [(count, node.mode if isinstance(node, Pad) else "zeros")]

    def _activate(self, x: Tensor, node: Activate) -> Tensor:
        match node.function:
            case "relu":
                return F.relu(x)
            case "leaky":
                return F.leaky_relu(x, node.slope)
            case "prelu":
                return F.prelu(x, self._weights[f"{node.name}.slope"][: x.shape[1]].to(x.dtype))
            case "tanh":
                return torch.tanh(x)
            case "sigmoid":
                return torch.sigmoid(x)
            case "silu":
                return F.silu(x)
            case _:
                assert_never(node.function)


def _is_mixed(x: Tensor) -> bool:
    return x.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(x.device.type)


def _constant(numbers: tuple[float, ...], like: Tensor) -> Tensor | float:
    if len(numbers) == 1:
        return numbers[0]
    kind = torch.promote_types(like.dtype, torch.float32)
    return torch.tensor(numbers, dtype=kind, device=like.device).view(-1, 1, 1)


def _extended(x: Tensor, margins: tuple[int, ...], mode: Padding) -> Tensor:
    """`margins` are left, right, top and bottom."""
    if not any(margins):
        return x
    match mode:
        case "zeros":
            return F.pad(x, margins)
        case "edge":
            return F.pad(x, margins, "replicate")
        case "reflect":  # torch's own refuses a margin as large as the picture
            columns = np.pad(np.arange(x.shape[3]), margins[:2], "reflect")
            rows = np.pad(np.arange(x.shape[2]), margins[2:], "reflect")
            return x[:, :, rows][:, :, :, columns]
        case _:
            assert_never(mode)


@cache
def interpolation_kernels(scale: int, mode: str, channels: int = 3) -> Tensor:
    """Interpolation as a 5x5 convolution before a shuffle, found by its responses to impulses."""
    impulses = torch.eye(25 * channels).view(-1, channels, 5, 5)
    responses = F.pixel_unshuffle(interpolate(impulses, scale, mode), scale)[:, :, 2, 2]
    return responses.T.reshape(-1, channels, 5, 5)


def _initial_weights(graph: Graph, seed: int) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    weights = {
        name: torch.full(shape, 0.25 if name.endswith(".slope") else 0.0)
        for name, shape in graph.parameter_shapes().items()
    }
    for layer in graph.layers:
        conv, weight = layer.conv, weights[f"{layer.name}.weight"]
        outputs, inputs, kernel, _ = weight.shape
        fan_in = (
            outputs * (kernel / conv.transposed_stride) ** 2
            if conv.transposed
            else weight[0].numel()
        )
        weight.normal_(0, 1 / math.sqrt(fan_in), generator=generator)
        readers = [graph.maker(reader) for reader in graph.readers[layer.value]]
        if layer is graph.layers[-1] or all(isinstance(reader, Add) for reader in readers):
            weight *= 0.1
        elif inputs == outputs and conv.groups == 1 and layer.upscale == 1:
            # Near the identity, a deep stack passes its signal at every width from the start.
            weight *= 0.3
            weight[:, :, kernel // 2, kernel // 2] += torch.eye(outputs)
    return weights
