"""Quality, work and time of a model at several settings of its dial."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from armcuda.data.folders import Example
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import compare, shave
from armcuda.data.reduction import Levels
from armcuda.evaluation.protocols import Protocol, flops_of
from armcuda.routing.dial import Dial

Distance = Callable[[Levels, Levels], float]


@dataclass(frozen=True)
class Figures:
    psnr: float
    psnr_y: float
    ssim_y: float
    cost: float
    flops: float  # the paper's count, as a mean over patches
    counts: list[int]  # patches of each branch
    ms: float
    lpips: float | None


@dataclass(frozen=True)
class Measurement:
    dial: Dial
    images: dict[str, Figures]

    @property
    def overall(self) -> Figures:
        return combine(list(self.images.values()))


def measure(
    protocol: Protocol,
    examples: Iterable[Example],
    inputs: Inputs,
    dials: Sequence[Dial],
    lpips: Distance | None = None,
) -> dict[Dial, Measurement]:
    measurements = {dial: Measurement(dial, {}) for dial in dials}
    # Refuses a bad dial before any picture is read, and keeps first-call costs out of the times.
    for dial in measurements:
        protocol.run(np.zeros((protocol.smallest_input,) * 2 + (3,), np.uint8), dial)
    for example in examples:
        pairs = list(inputs.of(example, protocol.upscaler.model.scale))
        for dial, measurement in measurements.items():
            draws = [_figures(protocol, pair.small, pair.target, dial, lpips) for pair in pairs]
            measurement.images[example.name] = combine(draws)
    return measurements


def combine(parts: Sequence[Figures]) -> Figures:
    """Means over pictures, but for `counts`, which add up, and `flops`, which is per patch."""
    columns = {
        field.name: [getattr(part, field.name) for part in parts]
        for field in fields(Figures)
        if field.name not in ("flops", "counts")
    }
    means: dict[str, Any] = {
        name: None if None in column else float(np.mean(column)) for name, column in columns.items()
    }
    counts = np.array([part.counts for part in parts])
    flops = np.average([part.flops for part in parts], weights=counts.sum(1))
    return Figures(**means, flops=float(flops), counts=counts.sum(0).tolist())


def _figures(
    protocol: Protocol, small: Levels, truth: Levels, dial: Dial, lpips: Distance | None
) -> Figures:
    model = protocol.upscaler.model
    run = protocol.run(small, dial)
    height, width = run.result.shape[:2]
    result, truth = shave(run.result, model.scale), shave(truth[:height, :width], model.scale)
    counts = np.bincount(run.branches.ravel(), minlength=model.branches)
    return Figures(
        *compare(result, truth),
        run.cost,
        float(np.average(flops_of(model), weights=counts)),
        counts.tolist(),
        1000 * run.seconds,
        lpips(result, truth) if lpips else None,
    )
