"""The plot of quality against work and time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from armcuda.calibration.panels import panels
from armcuda.evaluation.measurement import Measurement
from armcuda.evaluation.report import label, setting_of


def plot_measurements(path: Path, measurements: Sequence[Measurement], title: str) -> None:
    """RGB PSNR against cost and against time, with a line along each dial."""
    with panels(path, 2, title) as (by_cost, by_time):
        for panel, field in ((by_cost, "cost"), (by_time, "ms")):
            for dial, style in (("branch", "D"), ("eta", "o-"), ("budget", "s-")):
                points = sorted(
                    (getattr(each.overall, field), each.overall.psnr, label(each.dial))
                    for each in measurements
                    if setting_of(each.dial)[0] == dial
                )
                if points:
                    across, up, _ = zip(*points, strict=True)
                    panel.plot(across, up, style, label=dial, markersize=4)
                offset, side = ((-3, 4), "right") if dial == "branch" else ((3, -9), "left")
                for x, y, text in points:
                    panel.annotate(
                        text, (x, y), offset, textcoords="offset points", ha=side, size=7
                    )
            panel.margins(0.15)
        by_cost.set(xlabel="share of the widest branch's work", ylabel="RGB PSNR (dB)")
        by_time.set(xlabel="milliseconds a picture")
        by_cost.legend(loc="lower right")
