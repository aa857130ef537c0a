"""Real-ESRGAN's SRVGGNetCompact: a plain stack, added to the nearest-neighbour enlargement."""

from __future__ import annotations

from armcuda.models.importing.builder import ImportBuilder, Imported
from armcuda.models.importing.errors import RefusedError
from armcuda.models.importing.state_dict import StateDict

NAME = "Compact"


def recognises(state: StateDict) -> bool:
    stacked = state.has_layer("body.0") and state.has_layer("body.2")
    return stacked and all(key.startswith("body.") for key in state)


def build(state: StateDict) -> list[Imported]:
    """Some are trained without the skip, and their files look the same."""
    if not state.has_layer("body.1"):
        raise RefusedError(
            "it is a Compact without PReLU, whose file does not say if it has ReLU or leaky ReLU. "
            "Export it to ONNX"
        )
    net = ImportBuilder(state.convolution("body.0").kernels.shape[1])
    x, index = state.convolve(net, "body.0", net.image), 1
    while state.has_layer(f"body.{index}"):
        x = state.convolve(
            net, f"body.{index + 1}", net.learned_prelu(x, state[f"body.{index}.weight"])
        )
        index += 2
    scale = net.scale_of(x)
    learned, skip = net.shuffle(x, scale), net.resize(net.image, scale, "nearest")
    return [net.imported(result, NAME) for result in (learned + skip, learned)]
