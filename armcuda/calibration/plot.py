"""The plot of a model's tables."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from armcuda.calibration.panels import branch_styles, panels
from armcuda.calibration.survey import Survey, pooled
from armcuda.calibration.tables import patch_psnr
from armcuda.models.any_model import AnyModel
from armcuda.models.tables import RULES, SCORE_UNIT

MOST_DOTS = 4000


def plot_tables(path: Path, model: AnyModel, surveyed: Survey, title: str) -> None:
    """The paper's figures 4 and 8: the tables over their patches, and what each `eta` picks."""
    tables = model.tables
    assert tables is not None
    scores, _, errors = pooled(surveyed, tables.operator)
    dots = slice(None, None, len(scores) // MOST_DOTS + 1)
    dot_scores, dot_psnr = scores[dots] / SCORE_UNIT, patch_psnr(errors[:, dots])
    edges = np.linspace(tables.low, tables.high, tables.bins[2] + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    styles = branch_styles(model.widths)
    with panels(path, 6, title) as (absolute, *axes):
        gains, squared, *choices, counts = axes
        for branch, (name, colour) in enumerate(styles):
            psnr, mse = tables.quality["psnr"], tables.quality["mse"]
            for panel, points, table in (
                (absolute, dot_psnr[branch], psnr[branch]),
                (gains, dot_psnr[branch] - dot_psnr[0], psnr[branch] - psnr[0]),
            ):
                panel.scatter(dot_scores, points, 2, colour, alpha=0.25, linewidths=0)
                panel.plot(centres, table, color=colour, label=name)
            squared.plot(centres, mse[branch] - mse[0], color=colour)
        absolute.set(title="psnr table over its patches", ylabel="PSNR (dB)")
        absolute.legend()
        gains.set(title="psnr table, less bicubic", ylabel="dB")
        squared.set(title="mse table, less bicubic", ylabel="dB gained if every patch were so")
        for panel, rule in zip(choices, reversed(RULES), strict=True):
            _draw_choices(panel, model, rule, edges.tolist())
        counts.stairs(np.bincount(tables.bin_of(scores), minlength=len(centres)), edges, fill=True)
        counts.set(title="patches in each bin")
        for panel in (absolute, *axes):
            panel.set_xlabel(f"edge score ({tables.operator})")


def _draw_choices(panel: Axes, model: AnyModel, rule: str, edges: list[float]) -> None:
    assert model.tables is not None
    powers = np.linspace(-2, 3, 151)
    choices = [model.tables.branch_of_bin(rule, 10**power, model.costs) for power in powers[:-1]]
    colours = ListedColormap([colour for _, colour in branch_styles(model.widths)])
    panel.pcolormesh(edges, powers, choices, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5)
    default = model.tables.default_eta[rule]
    if 0.01 <= default <= 1000:
        panel.axhline(np.log10(default), color="black", linestyle="--")
    panel.set_yticks(range(-2, 4), [f"{10**power:g}" for power in range(-2, 4)])
    panel.set(title=f"branch picked by the {rule} table (default eta {default:g})", ylabel="eta")
