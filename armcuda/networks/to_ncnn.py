"""A program as ncnn's two files: the text of a `.param`, and the weights of its `.bin`.

The numbered settings are those of ncnn's manual. `csrc/core/program.h` defines what a program
computes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, assert_never

import numpy as np

from armcuda.networks.kernel_algebra import identity_kernels
from armcuda.networks.program import NO_GATE, Activation, Border, Floats, Instruction, Program, Skip

# The blob names that Upscayl and Real-ESRGAN's program ask for.
INPUT_BLOB, OUTPUT_BLOB = "data", "output"
MAGIC = "7767517"
ARRAY_KEYS = -23300
FLOAT32_TAG = np.zeros(1, np.float32)
INTERPOLATIONS = {Skip.NEAREST: 1, Skip.BILINEAR: 2, Skip.BICUBIC: 3}
ADD, MULTIPLY = 0, 2  # operations of BinaryOp


class NcnnFiles(NamedTuple):
    param: str
    weights: bytes


def to_ncnn(program: Program, for_upscayl: bool = False) -> NcnnFiles:
    """The network takes planar floats in [0, 1], and does not clamp its result.

    With `for_upscayl` it avoids the layers that Upscayl's build of ncnn leaves out.
    """
    layers = NcnnLayers(for_upscayl)
    layers.add_program(program)
    return layers.files()


def smallest_side(program: Program) -> int:
    """ncnn reads out of bounds when it reflects or interpolates a smaller picture than this."""
    return max(4, program.fold * (1 + max(step.kernel // 2 for step in program.instructions)))


class _Layer(NamedTuple):
    kind: str
    inputs: Sequence[int]
    settings: str
    weights: Sequence[Floats]


class NcnnLayers:
    """Layer `i` makes blob `i`. Layer 0 is the input, and the last makes the output."""

    def __init__(self, for_upscayl: bool = False) -> None:
        self._layers = [_Layer("Input", (), "", ())]
        self._for_upscayl = for_upscayl

    def add(self, kind: str, inputs: Sequence[int], settings: str = "", *weights: Floats) -> int:
        self._layers.append(_Layer(kind, inputs, settings, weights))
        return len(self._layers) - 1

    def add_program(self, program: Program) -> int:
        fold, last, image = program.fold, program.instructions[-1], 0
        if fold > 1:
            # Reorg drops an incomplete square, so this rounds any size up to a multiple.
            padded = self.add("Padding", [0], f"1={fold - 1} 3={fold - 1} 4={Border.REFLECT:d}")
            image = self.add("Reorg", [padded], f"0={fold}")
        mean = np.array(program.mean[: last.channels], np.float32)
        values = [self._shifted(image, -mean.repeat(fold**2))]
        borders = [program.border, *(step.border for step in program.instructions)]
        for step in program.instructions:
            values.append(self._instruction(step, values, borders))
        result = values[-1]
        if fold > 1:
            result = self.add("Crop", [result, self._enlarged(program.scale, Skip.NEAREST)])
        if program.skip == Skip.NONE:
            return result
        skip = self._enlarged(program.scale, program.skip)
        return self.sum([(result, 1), (skip, program.skip_weight)])

    def sum(self, terms: Sequence[tuple[int, float]]) -> int:
        """Of blobs times their weights. One alone must have a weight of 1."""
        blobs, weights = zip(*terms, strict=True)
        if len(blobs) == 1:
            return terms[0][0]
        return self.add("Eltwise", blobs, "0=1" + f" {_array(1, weights)}" * (set(weights) != {1}))

    def files(self) -> NcnnFiles:
        """ncnn gives each blob one reader, so a blob with several gets a Split."""
        readers = Counter(blob for layer in self._layers for blob in layer.inputs)
        ports = {0: INPUT_BLOB, len(self._layers) - 1: OUTPUT_BLOB}
        unread: dict[int, list[str]] = {}
        lines, count = [], 0
        for blob, (kind, inputs, settings, _) in enumerate(self._layers):
            name, names = ports.get(blob, str(blob)), [unread[each].pop() for each in inputs]
            lines.append([kind, f"layer{blob}", str(len(names)), "1", *names, name, settings])
            copies = [f"{name}_{n}" for n in range(readers[blob])] if readers[blob] > 1 else []
            if copies:
                lines.append(["Split", f"split{blob}", "1", str(len(copies)), name, *copies])
            unread[blob], count = copies or [name], count + 1 + len(copies)
        text = [MAGIC, f"{len(lines)} {count}", *(" ".join(line).strip() for line in lines), ""]
        arrays = (array for layer in self._layers for array in layer.weights)
        return NcnnFiles("\n".join(text), b"".join(each.astype("<f4").tobytes() for each in arrays))

    def _instruction(self, step: Instruction, values: list[int], borders: list[Border]) -> int:
        sources, pad = [values[source] for source in step.sources], step.kernel // 2
        if pad and any(borders[source] != Border.ZEROS for source in step.sources):
            sides = f"0={pad} 1={pad} 2={pad} 3={pad}"
            sources = [
                self.add("Padding", [values[source]], f"{sides} 4={borders[source]:d}")
                for source in step.sources
            ]
            pad = 0
        settings = f" 4={pad}"
        fused = step.activation == Activation.LEAKY and not (
            np.ptp(step.slopes) or step.addends or step.gate_adds_sum
        )
        if fused:
            settings += f" 9=2 {_array(10, [step.slopes[0]])}" if step.slopes[0] else " 9=1"
        x = self.add("Concat", sources) if len(sources) > 1 else sources[0]
        x = self._convolution(x, step.weights, step.bias, step.groups, settings)
        total = self.sum([(x, 1), *((values[value], weight) for value, weight in step.addends)])
        x = self._shifted(total if fused else self._activated(step, total), step.offset)
        if step.gate != NO_GATE:
            gate = self.sum([(values[step.gate], 1), *[(total, 1)] * step.gate_adds_sum])
            x = self.add("BinaryOp", [x, gate], f"0={MULTIPLY}")
        return x if step.upscale == 1 else self.add("PixelShuffle", [x], f"0={step.upscale}")

    def _convolution(
        self, x: int, weights: Floats, bias: Floats, groups: int = 1, settings: str = ""
    ) -> int:
        kind = "Convolution" if groups == 1 else "ConvolutionDepthWise"
        shape = f"0={len(weights)} 1={weights.shape[2]} 5=1 6={weights.size}"
        shape += f" 7={groups}" * (groups > 1)
        return self.add(kind, [x], shape + settings, FLOAT32_TAG, weights, bias)

    def _activated(self, step: Instruction, x: int) -> int:
        match step.activation:
            case Activation.NONE:
                return x
            case Activation.LEAKY:
                slopes = step.slopes if np.ptp(step.slopes) else step.slopes[:1]
                return self.add("PReLU", [x], f"0={len(slopes)}", slopes)
            case Activation.TANH if self._for_upscayl:
                sigmoid = self.add("Sigmoid", [self._scalar(MULTIPLY, x, 2)])
                return self._scalar(ADD, self._scalar(MULTIPLY, sigmoid, 2), -1)
            case Activation.TANH:
                return self.add("TanH", [x])
            case Activation.SIGMOID:
                return self.add("Sigmoid", [x])
            case Activation.SILU if self._for_upscayl:
                return self.add("BinaryOp", [x, self.add("Sigmoid", [x])], f"0={MULTIPLY}")
            case Activation.SILU:
                return self.add("Swish", [x])
            case Activation.CLIP:
                return self.add("Clip", [x], f"0={step.low:e} 1={step.high:e}")
            case _:
                assert_never(step.activation)

    def _shifted(self, blob: int, shift: Floats) -> int:
        if not np.ptp(shift):
            return self._scalar(ADD, blob, shift[0]) if shift[0] else blob
        if self._for_upscayl:
            return self._convolution(blob, identity_kernels(len(shift)), shift)
        return self.add("Scale", [blob], f"0={len(shift)} 1=1", np.ones_like(shift), shift)

    def _scalar(self, operation: int, x: int, number: float) -> int:
        return self.add("BinaryOp", [x], f"0={operation} 1=1 2={number:e}")

    def _enlarged(self, scale: int, mode: Skip) -> int:
        settings = f"0={INTERPOLATIONS[mode]} 1={scale}.0 2={scale}.0"
        return 0 if scale == 1 else self.add("Interp", [0], settings)


def _array(key: int, numbers: Sequence[float]) -> str:
    return f"{ARRAY_KEYS - key}={len(numbers)}," + ",".join(f"{number:e}" for number in numbers)
