"""A model's widest branch as torch runs it best, on any device."""

from typing import assert_never

import numpy as np
import torch
import torch.nn.functional as F
from peer_program import peer_program
from torch import Tensor, nn

from armcuda.models.model import Model
from armcuda.networks.program import NO_GATE, Activation, Border, Instruction, Program, Skip

PAD_MODES = {Border.ZEROS: "constant", Border.EDGE: "replicate", Border.REFLECT: "reflect"}


class TorchPeer(nn.Module):
    """Maps `(H, W, 3)` bytes to their enlargement, or `(3, H, W)` if it is `planar`."""

    def __init__(self, model: Model, device: str, dtype: torch.dtype, planar: bool = False) -> None:
        super().__init__()
        self.program, self.dtype = peer_program(model, planar, dtype == torch.float32), dtype
        layout = torch.contiguous_format if planar else torch.channels_last
        self.parts = nn.ModuleList(_Network(part, layout) for part in self.program.parts)
        self.to(device, dtype, memory_format=layout)

    def forward(self, pixels: Tensor) -> Tensor:
        image = pixels[None] if self.program.planar else pixels[None].permute(0, 3, 1, 2)
        image = image.to(self.dtype) / 255
        x, *others = (part(image) for part in self.parts)
        for other in others:
            x += other
        x = (x.round_() if self.program.rounds else x).clamp_(0, 255).byte()
        split, axes, shape = self.program.shuffle_axes(*image.shape[2:])
        return x.reshape(split).permute(axes).reshape(shape)[0].contiguous()


class _Network(nn.Module):
    def __init__(self, program: Program, layout: torch.memory_format) -> None:
        super().__init__()
        steps = program.instructions
        borders = [program.border, *(step.border for step in steps)]
        self.layers = nn.ModuleList(_Layer(step, borders, layout) for step in steps)
        last_readers = {
            value: index
            for index, step in enumerate(steps)
            for value in (*step.sources, *step.pointwise_operands)
        }
        self.freed = [
            [value for value, reader in last_readers.items() if reader == index]
            for index in range(len(steps))
        ]
        self.scale, self.skip_weight = program.scale, program.skip_weight
        self.skip = None if program.skip == Skip.NONE else program.skip.name.lower()
        self.register_buffer("mean", _per_channel(np.array(program.mean)))

    def forward(self, image: Tensor) -> Tensor:
        values = [image if self.mean is None else image - self.mean]
        for layer, freed in zip(self.layers, self.freed, strict=True):
            values.append(layer(values))
            for value in freed:
                values[value] = None
        if self.skip is None:
            return values[-1]
        enlarged = F.interpolate(image, scale_factor=self.scale, mode=self.skip)
        return values[-1].add_(enlarged, alpha=self.skip_weight)


class _Layer(nn.Module):
    def __init__(
        self, step: Instruction, borders: list[Border], layout: torch.memory_format
    ) -> None:
        super().__init__()
        self.step, self.layout = step, layout
        self.modes = [PAD_MODES[borders[source]] for source in step.sources]
        self.margin = 0 if set(self.modes) == {"constant"} else step.kernel // 2
        self.slope = float(step.slopes[0])
        self.register_buffer("weight", torch.tensor(step.weights))
        self.register_buffer("bias", torch.tensor(step.bias) if step.bias.any() else None)
        self.register_buffer("slopes", torch.tensor(step.slopes) if np.ptp(step.slopes) else None)
        self.register_buffer("offset", _per_channel(step.offset))

    def forward(self, values: list[Tensor]) -> Tensor:
        step, sources = self.step, [values[source] for source in self.step.sources]
        if self.margin:
            sources = [
                F.pad(source, [self.margin] * 4, mode).contiguous(memory_format=self.layout)
                for source, mode in zip(sources, self.modes, strict=True)
            ]
        x = torch.cat(sources, 1) if len(sources) > 1 else sources[0]
        x = F.conv2d(x, self.weight, self.bias, 1, step.kernel // 2 - self.margin, 1, step.groups)
        for value, weight in step.addends:
            x.add_(values[value], alpha=weight)
        gate = None if step.gate == NO_GATE else values[step.gate]
        gate = gate + x if step.gate_adds_sum else gate
        x = self._activate(x)
        x = x if self.offset is None else x.add_(self.offset)
        x = x if gate is None else x.mul_(gate)
        return x if step.upscale == 1 else self._shuffle(x)

    def _activate(self, x: Tensor) -> Tensor:
        match self.step.activation:
            case Activation.NONE:
                return x
            case Activation.LEAKY:
                uniform = self.slopes is None
                return F.leaky_relu_(x, self.slope) if uniform else F.prelu(x, self.slopes)
            case Activation.TANH:
                return x.tanh_()
            case Activation.SIGMOID:
                return x.sigmoid_()
            case Activation.SILU:
                return F.silu(x, inplace=True)
            case Activation.CLIP:
                return x.clamp_(self.step.low, self.step.high)
            case _:
                assert_never(self.step.activation)

    def _shuffle(self, x: Tensor) -> Tensor:
        up, (height, width) = self.step.upscale, x.shape[2:]
        if self.layout != torch.channels_last:
            return F.pixel_shuffle(x, up)
        # On CUDA, pixel_shuffle would put the channels first.
        split = x.view(-1, up, up, height, width).permute(3, 1, 4, 2, 0)
        return split.reshape(1, height * up, width * up, -1).permute(0, 3, 1, 2)


def _per_channel(constants: np.ndarray) -> Tensor | None:
    return torch.tensor(constants, dtype=torch.float32).view(-1, 1, 1) if constants.any() else None
