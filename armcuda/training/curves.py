"""The plot of a training run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from armcuda.calibration.panels import branch_styles, panels
from armcuda.networks.graph import Graph


def plot_curves(path: Path, graph: Graph, history: Sequence[dict[str, Any]]) -> None:
    """A training run's loss, and each branch's validation PSNR."""
    with panels(path, 2, f"{graph.backbone} x{graph.scale}") as (loss, quality):
        loss.plot([each["step"] for each in history], [each["loss"] for each in history], ".-")
        loss.set(xlabel="step", ylabel="mean training loss")
        validated = [each for each in history if "psnr" in each]
        steps = [each["step"] for each in validated]
        for branch, (name, colour) in enumerate(branch_styles(graph.widths)):
            figures = [each["psnr"][branch] for each in validated]
            quality.plot(steps, figures, ".-", color=colour, label=name)
        quality.set(xlabel="step", ylabel="validation RGB PSNR (dB)")
        quality.legend()
