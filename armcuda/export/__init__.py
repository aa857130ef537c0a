"""One branch of a model as a file that another program runs."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from armcuda.atomic import partial_file, publish, refuse_input
from armcuda.export.to_glsl import to_glsl
from armcuda.models.any_model import AnyModel
from armcuda.models.model import Model
from armcuda.networks.builder import Builder, build_graph
from armcuda.networks.lowering import lower
from armcuda.networks.program import Program
from armcuda.networks.to_ncnn import to_ncnn


def export_model(model: AnyModel, branch: int, path: Path) -> list[Path]:
    """The name's suffix chooses the format. Returns the files that were written."""
    suffix = path.suffix.lower()
    if suffix not in (".glsl", ".param", ".onnx"):
        raise ValueError(f"{path} must be a file whose name ends in .glsl, .param or .onnx")
    if not isinstance(model, Model):
        raise ValueError(
            f"{model.architecture} runs on {model.runtime}, and only models that run on armcuda's "
            "own kernels can be exported"
        )
    if not -model.branches <= branch < model.branches:
        raise ValueError(
            f"branch must be 0 to {model.branches - 1}, or -1 for the widest, not {branch}"
        )
    branch %= model.branches
    # Upscayl gives every network RGB.
    program = _program(model, branch, keep_grey=suffix != ".param")
    name = f"{model.architecture}_x{model.scale}_branch{branch}"
    if suffix == ".glsl":
        contents = {path: to_glsl(program, name).encode()}
    elif suffix == ".param":
        text, weights = to_ncnn(program, for_upscayl=True)
        contents = {path.with_suffix(".bin"): weights, path: text.encode()}
    else:
        from armcuda.networks.to_onnx import to_onnx  # slow to import

        contents = {path: to_onnx(program, name, branch)}
    _write_together(contents)
    return sorted(contents, reverse=True)


def _program(model: Model, branch: int, keep_grey: bool) -> Program:
    """Branch 0 becomes a network that adds zeros to its bicubic skip."""
    if branch > 0:
        return lower(model.graph, model.weights, branch, model.context, keep_grey=keep_grey)

    def interpolation(net: Builder, width: int, scale: int) -> None:
        net.channels, net.skip = model.channels if keep_grey else 3, "bicubic"
        net.conv(net.image, net.channels, 1, upscale=scale)

    graph = build_graph(interpolation, (1,), model.scale, "bicubic")
    zeros = {name: np.zeros(shape, np.float32) for name, shape in graph.parameter_shapes().items()}
    return lower(graph, zeros, 1, 0, keep_grey=True)


def _write_together(contents: dict[Path, bytes]) -> None:
    """No file gets its name until all are whole."""
    for path in contents:
        refuse_input(path)
        if path.is_dir():
            raise ValueError(f"{path} is a folder: choose another name")
    with ExitStack() as stack:
        partials = {}
        for path, data in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            partials[path] = stack.enter_context(partial_file(path))
            partials[path].write_bytes(data)
        for path, partial in partials.items():
            publish(partial, path)
