"""The built-in backbones, and the loading of a user's own."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Sequence
from functools import partial

from armcuda.networks.builder import Backbone, Builder, Value, build_graph
from armcuda.networks.graph import Graph
from armcuda.networks.nodes import ActivationName


def plain(
    net: Builder, width: int, scale: int, depth: int = 6, activation: ActivationName = "leaky"
) -> None:
    """Keeps a flat colour exactly: the first layer is blind to it, and the rest keep zero."""
    net.padding, net.skip = "edge", "bicubic"
    x = net.conv(net.image, width, 3, activation, name="first", zero_mean=True, centred=True)
    for index in range(depth):
        x = net.conv(x, width, 3, activation, name=f"inner{index}", centred=True)
    net.conv(x, net.channels, 3, name="last", upscale=scale, bias=False)


def video(net: Builder, width: int, scale: int, depth: int = 4) -> None:
    """`plain` on luma alone. ReLU keeps its values to a range that fits in bytes."""
    net.channels = 1
    plain(net, width, scale, depth, "relu")


def span(net: Builder, width: int, scale: int) -> None:
    """Wan and others' Swift Parameter-free Attention Network, with plain 3x3 layers."""
    net.padding, net.skip = "edge", "bicubic"
    first = x = net.conv(net.image, width, name="first")
    blocks, openings = [], []
    for index in range(6):
        openings.append(net.conv(x, width, 3, "silu", name=f"block{index}_a"))
        y = net.conv(openings[-1], width, 3, "silu", name=f"block{index}_b")
        y = net.conv(y, width, name=f"block{index}_c")
        x = (y + x) * (net.sigmoid(y) - 0.5)
        blocks.append(x)
    x = net.conv(x, width, name="refine")
    x = net.conv([first, x, blocks[0], openings[-1]], width, 1, name="join")
    net.conv(x, 3, name="last", upscale=scale)


def espcn(net: Builder, width: int, scale: int) -> None:
    x = net.conv(net.image, width, 5, "tanh", name="first")
    x = net.conv(x, max(width // 2, 1), 3, "tanh", name="inner")
    net.conv(x, 3, 3, name="last", upscale=scale)


def fsrcnn(net: Builder, width: int, scale: int) -> None:
    x = net.conv(net.image, width, 5, "prelu", name="first")
    x = net.conv(x, 12, 1, "prelu", name="shrink")
    for index in range(4):
        x = net.conv(x, 12, 3, "prelu" if index == 3 else "none", name=f"map{index}")
    x = net.conv(x, width, 1, "prelu", name="expand")
    net.conv(x, 3, 9, name="last", upscale=scale, transposed=True)


def carn(net: Builder, width: int, scale: int) -> None:
    def cascade(x: Value, step: Callable[[Value, int], Value], name: str) -> Value:
        results = [x]
        for index in range(3):
            results.append(step(x, index))
            x = net.conv(results, width, 1, "relu", name=f"{name}_join{index}")
        return x

    def unit(x: Value, name: str) -> Value:
        y = net.conv(x, width, 3, "relu", name=f"{name}_a", groups=4)
        y = net.conv(y, width, 3, "relu", name=f"{name}_b", groups=4)
        return net.conv(y, width, 1, "relu", name=f"{name}_mix", residual=x)

    def block(x: Value, index: int) -> Value:
        return cascade(x, lambda y, _: unit(y, f"block{index}"), f"block{index}")

    net.mean = (0.4488, 0.4371, 0.4040)
    x = cascade(net.conv(net.image, width, 3, name="first"), block, "trunk")
    for index, factor in enumerate(_enlargements(scale)):
        x = net.conv(x, width, 3, "relu", name=f"up{index}", groups=4, upscale=factor)
    net.conv(x, 3, 3, name="last")


def srresnet(net: Builder, width: int, scale: int) -> None:
    net.skip = "bilinear"
    x = net.conv(net.image, width, 3, "leaky", name="first")
    for index in range(16):
        y = net.conv(x, width, 3, "relu", name=f"unit{index}_a")
        x = net.conv(y, width, 3, name=f"unit{index}_b", residual=x)
    for index, factor in enumerate(_enlargements(scale)):
        x = net.conv(x, width, 3, "leaky", name=f"up{index}", upscale=factor)
    x = net.conv(x, width, 3, "leaky", name="refine")
    net.conv(x, 3, 3, name="last")


def _enlargements(scale: int) -> tuple[int, ...]:
    return (2, 2) if scale == 4 else (scale,)


BACKBONES: dict[str, tuple[Backbone, tuple[int, ...]]] = {
    "plain": (plain, (8, 16, 32)),
    "plain-large": (partial(plain, depth=12), (16, 32, 48)),
    "restore": (partial(plain, depth=12), (16, 32)),
    "drawn": (partial(plain, depth=12), (8, 16, 32)),
    "video": (video, (8, 16)),
    "span": (span, (16, 32, 48)),
    "espcn": (espcn, (16, 32, 64)),
    "fsrcnn": (fsrcnn, (16, 36, 56)),
    "carn": (carn, (36, 52, 64)),
    "srresnet": (srresnet, (36, 52, 64)),
}


def backbone_graph(name: str, scale: int, widths: Sequence[int] | None = None) -> Graph:
    """The graph of a built-in backbone, or of `file.py:function`."""
    if name in BACKBONES:
        backbone, usual_widths = BACKBONES[name]
        return build_graph(backbone, widths or usual_widths, scale, name)
    path, _, function = name.rpartition(":")
    if not path.endswith(".py"):
        raise ValueError(
            f"unknown backbone {name!r}: choose {', '.join(BACKBONES)}, or file.py:function"
        )
    definitions = runpy.run_path(path)
    if not callable(definitions.get(function)):
        raise ValueError(f"{path} defines no function {function!r}")
    return build_graph(definitions[function], widths or BACKBONES["plain"][1], scale, function)
