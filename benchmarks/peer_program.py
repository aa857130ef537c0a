"""A model's widest branch in the form that other runtimes run fastest, from bytes to bytes.

They get the lowered program, so constants are folded and a transposed layer is a sub-pixel
convolution. The last layer makes grey levels, the skip is a convolution where it can be, and the
last shuffle then moves bytes rather than floats.
"""

from dataclasses import dataclass, replace

import numpy as np

from armcuda.models.model import Model
from armcuda.networks.kernel_algebra import identity_kernels, resize_kernels
from armcuda.networks.program import Border, Program, Skip


@dataclass(frozen=True)
class PeerProgram:
    parts: tuple[Program, ...]  # each reads the image, and their results are summed
    shuffle: int  # the factor of the shuffle that is left to do
    planar: bool  # whether the bytes are (1, 3, H, W), or (1, H, W, 3)
    rounds: bool  # whether the sum must be rounded, or only truncated

    def shuffle_axes(self, height: int, width: int) -> tuple[list[int], list[int], list[int]]:
        """The reshape, transpose and reshape that take the sum to the result of such a frame."""
        up, scale = self.shuffle, self.parts[0].scale
        size, result = [height * scale // up, width * scale // up], [height * scale, width * scale]
        if self.planar:
            return [3, up, up, *size], [0, 3, 1, 4, 2], [1, 3, *result]
        return [up, 3 * up, *size], [2, 0, 3, 1], [1, *result, 3]


def peer_program(model: Model, planar: bool, fp32: bool) -> PeerProgram:
    """Only fp32 has the bits to round by adding a half to the last bias."""
    program = model.programs()[-1]
    if program.fold > 1:
        raise ValueError("the peers run no model that unshuffles its input")
    *body, last = program.instructions
    skip_is_layer = program.skip != Skip.NONE and last.upscale == program.scale
    shuffle = last.upscale if skip_is_layer or program.skip == Skip.NONE else 1
    phases = np.arange(last.outputs).reshape(3, -1)
    order = (phases if planar or shuffle == 1 else phases.T).reshape(-1)
    end = replace(
        last,
        weights=255 * last.weights[order],
        bias=255 * last.bias[order] + (0.5 if fp32 else 0),
        upscale=last.upscale // shuffle,
    )
    network = replace(program, instructions=(*body, end), skip_weight=255)
    if not skip_is_layer:
        return PeerProgram((network,), shuffle, planar, not fp32)
    network = replace(network, skip=Skip.NONE)
    kernels = 255 * _skip_kernels(program)[order]
    layer = replace(
        end, sources=(0,), kernel=kernels.shape[2], groups=1, weights=kernels, bias=0 * end.bias
    )
    skip = replace(network, border=Border.EDGE, mean=(0, 0, 0), instructions=(layer,))
    return PeerProgram((network, skip), shuffle, planar, not fp32)


def _skip_kernels(program: Program) -> np.ndarray:
    if program.skip == Skip.NEAREST:
        return identity_kernels(3).repeat(program.scale**2, 0)
    return resize_kernels(3, program.scale, program.skip.name.lower())
