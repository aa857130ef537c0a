"""The community's models that the benchmarks run."""

from functools import partial
from pathlib import Path

from armcuda.models.catalogue import open_model
from armcuda.models.importing.recognising import imported_context
from armcuda.models.model import Model
from armcuda.networks.backbones import span
from armcuda.networks.builder import Builder, Value, build_graph
from armcuda.networks.supernet import Supernet


def compact(net: Builder, width: int, scale: int, depth: int) -> None:
    net.skip, x = "nearest", net.image
    for _ in range(depth + 1):
        x = net.prelu(net.conv(x, width))
    net.conv(x, 3, upscale=scale)


def unskipped_span(net: Builder, width: int, scale: int) -> None:
    span(net, width, scale)
    net.padding, net.skip = "zeros", "none"


def esrgan(net: Builder, width: int, scale: int, blocks: int = 23) -> None:
    def dense(x: Value) -> Value:
        made = [x]
        for _ in range(4):
            made.append(net.conv(made, 32, 3, "leaky", slope=0.2))
        return net.conv(made, width) * 0.2 + x

    first = x = net.conv(net.image, width)
    for _ in range(blocks):
        x = dense(dense(dense(x))) * 0.2 + x
    x = net.conv(x, width) + first
    for factor in (2, scale // 2, 1):
        x = net.conv(net.resize(x, factor), width, 3, "leaky", slope=0.2)
    net.conv(x, 3)


# The file, and the backbone, width and scale of a network with the same shapes.
MODELS = {
    "compact": ("realesr-animevideov3-x4.param", partial(compact, depth=16), 64, 4),
    "teacher": ("RealESRGAN_General_x4_v3.param", partial(compact, depth=32), 64, 4),
    "span": ("spanx2_ch48.param", unskipped_span, 48, 2),
    "esrgan": ("realesrgan-x4plus.param", esrgan, 64, 4),
}


def community_model(name: str, *folders: Path) -> Model:
    """Where no folder has the file, the same network untrained."""
    file, backbone, width, scale = MODELS[name]
    for folder in folders:
        if (folder / file).exists():
            return open_model(folder / file)
    print(f"({file} was not found, so {name} runs with random weights)")
    graph = build_graph(backbone, [width], scale, name)
    return Model(graph, Supernet(graph).export_weights(), imported_context(graph))
