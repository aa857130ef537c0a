"""What is checked before a model is trusted on a device."""

from __future__ import annotations

import numpy as np

from armcuda.engines.cpu import CpuEngine
from armcuda.engines.cuda.device import Bytes
from armcuda.engines.cuda.kernels import Kernels, require_half_range
from armcuda.engines.engine import OneBranch
from armcuda.engines.probe import disagreement
from armcuda.images.scores import edge_scores
from armcuda.images.views import Image
from armcuda.models.probe import PROBE_SIDE, probe_picture

_OPERATOR = "laplacian"


def verify(kernels: Kernels, device_name: str) -> None:
    """Raises unless every branch agrees with the CPU engine. Sets `waits_for_overflow`."""
    model, waits = kernels.model, False
    cpu = CpuEngine(model, strength=kernels.strength, precision="fp32")
    for channels in {3, model.graph.channels}:
        picture, harsh = probe_picture()[:, :, :channels], _high_contrast_picture()[:, :, :channels]
        scores = edge_scores(Image(picture), model.patch, _OPERATOR)
        for branch in range(model.graph.branches):
            trial = kernels.try_picture(picture, branch, _OPERATOR)
            require_half_range(trial.peak)
            expected = np.empty_like(trial.result)
            cpu.upscale(Image(picture), Image(expected), OneBranch(branch))
            if fault := disagreement(trial.result / 255, expected / 255):
                raise _mismatch(device_name, f"branch {branch} {fault}")
            if not np.array_equal(trial.scores, scores):
                raise _mismatch(device_name, "the edge scores differ")
            peak = max(trial.peak, kernels.try_picture(harsh, branch, _OPERATOR).peak)
            waits = waits or peak > 0
    kernels.waits_for_overflow = waits


def _high_contrast_picture() -> Bytes:
    """Squares of black, white and pure colours, in four sizes, to drive the values up."""
    half, rng = PROBE_SIDE // 2, np.random.default_rng(0)
    quarters = [
        rng.integers(2, size=(half // side, half // side, 3)).repeat(side, 0).repeat(side, 1)
        for side in (1, 2, 4, 8)
    ]
    return (255 * np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])])).astype(np.uint8)


def _mismatch(device_name: str, fault: str) -> RuntimeError:
    return RuntimeError(
        f"the CUDA engine on {device_name} disagrees with the CPU engine on a test picture "
        f"({fault}). Either the model needs more precision than fp16, or a kernel is wrong on "
        'this device: use device="cpu" or backend="torch"'
    )
