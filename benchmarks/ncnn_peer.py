"""Writes a program as ncnn's two files, with the fusions that ncnn's own converters make."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple, assert_never

import numpy as np

from armcuda.models.importing.ncnn_file import MAGIC
from armcuda.networks.program import NO_GATE, Activation, Border, Instruction, Program, Skip

INTERPOLATIONS = {Skip.NEAREST: 1, Skip.BILINEAR: 2, Skip.BICUBIC: 3}
FLOAT32_TAG = np.zeros(1)


class _Layer(NamedTuple):
    kind: str
    inputs: tuple[int, ...]
    settings: str
    weights: tuple[np.ndarray, ...]


class NcnnLayers:
    """Layer `i` makes value `i`, and layer 0 is the input."""

    def __init__(self) -> None:
        self._layers = [_Layer("Input", (), "", ())]

    def add(self, kind: str, inputs: list[int], settings: str = "", *weights: np.ndarray) -> int:
        self._layers.append(_Layer(kind, tuple(inputs), settings, weights))
        return len(self._layers) - 1

    def add_program(self, program: Program) -> int:
        values = [self._shifted(0, -np.array(program.mean))]
        borders = [program.border, *(step.border for step in program.instructions)]
        for step in program.instructions:
            values.append(self._instruction(step, values, borders))
        if program.skip == Skip.NONE:
            return values[-1]
        resize = f"0={INTERPOLATIONS[program.skip]} 1={program.scale}.0 2={program.scale}.0"
        return self.sum([(values[-1], 1), (self.add("Interp", [0], resize), program.skip_weight)])

    def sum(self, terms: list[tuple[int, float]]) -> int:
        values, weights = zip(*terms, strict=True)
        if len(values) == 1:
            return values[0]
        factors = "" if set(weights) == {1} else _array(1, weights)
        return self.add("Eltwise", list(values), f"0=1 {factors}")

    def write(self, param: Path) -> None:
        """ncnn gives each value one reader, so a value with several gets a Split."""
        readers = Counter(value for layer in self._layers for value in layer.inputs)
        unread: dict[int, list[str]] = {}
        lines, blobs = [], 0
        for value, (kind, inputs, settings, _) in enumerate(self._layers):
            names = " ".join(unread[each].pop() for each in inputs)
            lines.append(f"{kind} layer{value} {len(inputs)} 1 {names} {value} {settings}")
            copies = [f"{value}_{n}" for n in range(readers[value])] if readers[value] > 1 else []
            if copies:
                lines.append(f"Split split{value} 1 {len(copies)} {value} {' '.join(copies)}")
            unread[value], blobs = copies or [str(value)], blobs + 1 + len(copies)
        param.write_text("\n".join([MAGIC, f"{len(lines)} {blobs}", *lines, ""]))
        arrays = (array for layer in self._layers for array in layer.weights)
        param.with_suffix(".bin").write_bytes(b"".join(a.astype("<f4").tobytes() for a in arrays))

    def _instruction(self, step: Instruction, values: list[int], borders: list[Border]) -> int:
        sources, pad = [values[source] for source in step.sources], step.kernel // 2
        if pad and any(borders[source] != Border.ZEROS for source in step.sources):
            sides = f"0={pad} 1={pad} 2={pad} 3={pad}"
            sources = [
                self.add("Padding", [values[source]], f"{sides} 4={borders[source]:d}")
                for source in step.sources
            ]
            pad = 0
        x = self.add("Concat", sources) if len(sources) > 1 else sources[0]
        settings = f"0={step.outputs} 1={step.kernel} 4={pad} 5=1 6={step.weights.size}"
        fused = step.activation == Activation.LEAKY and not (
            np.ptp(step.slopes) or step.addends or step.gate_adds_sum
        )
        if fused:
            settings += f" 9=2 {_array(10, step.slopes[:1])}" if step.slopes[0] else " 9=1"
        kind = "Convolution" if step.groups == 1 else "ConvolutionDepthWise"
        x = self.add(kind, [x], f"{settings} 7={step.groups}", FLOAT32_TAG, step.weights, step.bias)
        total = self.sum([(x, 1), *((values[value], weight) for value, weight in step.addends)])
        x = self._shifted(total if fused else self._activated(step, total), step.offset)
        if step.gate != NO_GATE:
            gate = self.sum([(values[step.gate], 1), *[(total, 1)] * step.gate_adds_sum])
            x = self.add("BinaryOp", [x, gate], "0=2")
        return x if step.upscale == 1 else self.add("PixelShuffle", [x], f"0={step.upscale}")

    def _activated(self, step: Instruction, x: int) -> int:
        match step.activation:
            case Activation.NONE:
                return x
            case Activation.LEAKY:
                slopes = step.slopes if np.ptp(step.slopes) else step.slopes[:1]
                return self.add("PReLU", [x], f"0={len(slopes)}", slopes)
            case Activation.TANH:
                return self.add("TanH", [x])
            case Activation.SIGMOID:
                return self.add("Sigmoid", [x])
            case Activation.SILU:
                return self.add("Swish", [x])
            case Activation.CLIP:
                return self.add("Clip", [x], f"0={step.low:e} 1={step.high:e}")
            case _:
                assert_never(step.activation)

    def _shifted(self, x: int, shifts: np.ndarray) -> int:
        if np.ptp(shifts):
            return self.add("Scale", [x], f"0={len(shifts)} 1=1", np.ones_like(shifts), shifts)
        return self.add("BinaryOp", [x], f"1=1 2={shifts[0]:e}") if shifts[0] else x


def _array(key: int, numbers: np.ndarray | tuple[float, ...]) -> str:
    return f"{-23300 - key}={len(numbers)}," + ",".join(f"{number:e}" for number in numbers)
