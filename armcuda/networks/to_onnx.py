"""A program as an ONNX graph."""

from __future__ import annotations

from typing import Any, assert_never

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from armcuda import __version__
from armcuda.networks.program import NO_GATE, Activation, Border, Instruction, Program, Skip

# The oldest with all that is needed in its present form, so that most runtimes open the file.
OPSET = 13
IR_VERSION = 7

PAD_MODES = {Border.ZEROS: "constant", Border.EDGE: "edge", Border.REFLECT: "reflect"}
# Resize defaults to half-pixel centres and a = -0.75, as the engines have them.
RESIZE_ATTRIBUTES = {
    Skip.NEAREST: {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    Skip.BILINEAR: {"mode": "linear"},
    Skip.BICUBIC: {"mode": "cubic"},
}


def to_onnx(program: Program, name: str, branch: int) -> bytes:
    """`image` is `(N, 3 or 1, H, W)` floats in [0, 1], and `enlarged` is clamped to that range."""
    nodes = OnnxNodes()
    nodes.add("Clip", add_program(nodes, program, "image"), np.float32(0), np.float32(1))
    nodes.made[-1].output[0] = "enlarged"

    def port(name: str, height: str, width: str) -> onnx.ValueInfoProto:
        shape: list[str | int] = ["batch", program.instructions[-1].channels, height, width]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    exported = nodes.model(
        name,
        port("image", "height", "width"),
        port("enlarged", "enlarged_height", "enlarged_width"),
    )
    helper.set_model_props(exported, {"scale": str(program.scale), "branch": str(branch)})
    return bytes(exported.SerializeToString())


class OnnxNodes:
    def __init__(self) -> None:
        self.made: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, kind: str, *operands: str | NDArray[Any] | np.generic, **attributes: Any) -> str:
        """Takes values by name and constants as arrays, and returns its result's name."""
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                name = f"constant{len(self._constants)}"
                self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
                operand = name
            names.append(operand)
        result = f"{kind}{len(self.made)}"
        self.made.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def scaled(self, value: str, factor: float) -> str:
        return value if factor == 1 else self.add("Mul", value, np.float32(factor))

    def enlarge(self, value: str, scale: int, mode: Skip) -> str:
        if scale == 1:
            return value
        scales = np.array([1, 1, scale, scale], np.float32)
        return self.add("Resize", value, "", scales, **RESIZE_ATTRIBUTES[mode])

    def model(
        self, name: str, source: onnx.ValueInfoProto, result: onnx.ValueInfoProto
    ) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.made, name, [source], [result], self._constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="armcuda",
            producer_version=__version__,
        )


def add_program(nodes: OnnxNodes, program: Program, image: str) -> str:
    """`csrc/core/program.h` defines what a program computes."""
    channels = program.instructions[-1].channels
    mean = np.array(program.mean[:channels], np.float32).reshape(-1, 1, 1)
    first = nodes.add("Sub", image, mean) if mean.any() else image
    values = [first if program.fold == 1 else _unshuffled(nodes, first, channels, program.fold)]
    borders = [program.border, *(step.border for step in program.instructions)]
    for step in program.instructions:
        values.append(_add_instruction(nodes, step, values, borders))
    result = values[-1]
    if program.fold > 1:
        factors = np.array([1, 1, program.scale, program.scale])
        ends = nodes.add("Mul", nodes.add("Shape", image), factors)
        result = nodes.add("Slice", result, np.zeros(4, np.int64), ends)
    if program.skip == Skip.NONE:
        return result
    skip = nodes.enlarge(nodes.scaled(image, program.skip_weight), program.scale, program.skip)
    return nodes.add("Add", result, skip)


def _unshuffled(nodes: OnnxNodes, image: str, channels: int, fold: int) -> str:
    negated = nodes.add("Mul", nodes.add("Shape", image), np.array([0, 0, -1, -1]))
    lacking = nodes.add("Mod", negated, np.int64(fold))
    margins = nodes.add("Concat", np.zeros(4, np.int64), lacking, axis=0)
    x = nodes.add("SpaceToDepth", nodes.add("Pad", image, margins, mode="reflect"), blocksize=fold)
    torch_order = np.arange(channels * fold**2).reshape(-1, channels).T.reshape(-1)
    return nodes.add("Gather", x, torch_order, axis=1)


def _add_instruction(
    nodes: OnnxNodes, step: Instruction, values: list[str], borders: list[Border]
) -> str:
    sources, padding = [values[source] for source in step.sources], step.kernel // 2
    if padding and any(borders[source] != Border.ZEROS for source in step.sources):
        margins = np.array([0, 0, padding, padding] * 2, np.int64)
        sources = [
            nodes.add("Pad", values[source], margins, mode=PAD_MODES[borders[source]])
            for source in step.sources
        ]
        padding = 0
    x = nodes.add("Concat", *sources, axis=1) if len(sources) > 1 else sources[0]
    shape = {"kernel_shape": [step.kernel] * 2, "pads": [padding] * 4, "group": step.groups}
    total = nodes.add("Conv", x, step.weights, step.bias, **shape)
    for value, weight in step.addends:
        total = nodes.add("Add", total, nodes.scaled(values[value], weight))
    x = _activated(nodes, step, total)
    if step.offset.any():
        offset = step.offset.reshape(-1, 1, 1) if np.ptp(step.offset) else step.offset[0]
        x = nodes.add("Add", x, offset)
    if step.gate != NO_GATE:
        gate = values[step.gate]
        x = nodes.add("Mul", x, nodes.add("Add", total, gate) if step.gate_adds_sum else gate)
    if step.upscale > 1:
        x = nodes.add("DepthToSpace", x, blocksize=step.upscale, mode="CRD")
    return x


def _activated(nodes: OnnxNodes, step: Instruction, x: str) -> str:
    match step.activation:
        case Activation.NONE:
            return x
        case Activation.LEAKY:
            if np.ptp(step.slopes):
                return nodes.add("PRelu", x, step.slopes.reshape(-1, 1, 1))
            slope = float(step.slopes[0])
            return nodes.add("LeakyRelu", x, alpha=slope) if slope else nodes.add("Relu", x)
        case Activation.TANH:
            return nodes.add("Tanh", x)
        case Activation.SIGMOID:
            return nodes.add("Sigmoid", x)
        case Activation.SILU:
            return nodes.add("Mul", x, nodes.add("Sigmoid", x))
        case Activation.CLIP:
            return nodes.add("Clip", x, np.float32(step.low), np.float32(step.high))
        case _:
            assert_never(step.activation)
