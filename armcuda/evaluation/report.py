"""Measurements as text tables and as JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from armcuda.data.folders import printable
from armcuda.evaluation.measurement import Figures, Measurement
from armcuda.routing.dial import Dial

BICUBIC, WIDEST = Dial(branch=0), Dial(branch=-1)


def setting_of(dial: Dial) -> tuple[str, float]:
    return next((name, value) for name, value in vars(dial).items() if value is not None)


def label(dial: Dial) -> str:
    return {BICUBIC: "bicubic", WIDEST: "widest"}.get(dial) or "{} {:g}".format(*setting_of(dial))


def as_objects(measurements: Sequence[Measurement], model: str, rule: str) -> list[dict[str, Any]]:
    """For JSON."""

    def measured(figures: Figures) -> dict[str, Any]:
        return {name: value for name, value in asdict(figures).items() if value is not None}

    objects = []
    for each in measurements:
        dial, value = setting_of(each.dial)
        images = [{"name": name, **measured(figures)} for name, figures in each.images.items()]
        # JSON has no infinity.
        setting = {"model": model, dial: "inf" if math.isinf(value) else value, "rule": rule}
        objects.append({**setting, **measured(each.overall), "images": images})
    return objects


def summary_table(measurements: Sequence[Measurement]) -> str:
    rows = []
    for each in measurements:
        overall = each.overall
        rows.append(
            {
                "setting": label(each.dial),
                "PSNR": f"{overall.psnr:.3f}",
                "PSNR-Y": f"{overall.psnr_y:.3f}",
                "SSIM-Y": f"{overall.ssim_y:.4f}",
                **({} if overall.lpips is None else {"LPIPS": f"{overall.lpips:.4f}"}),
                "cost": f"{overall.cost:.3f}",
                "FLOPs": f"{overall.flops / 1e6:.1f}M",
                "ms": f"{overall.ms:.1f}",
                "patches per branch": " / ".join(map(str, overall.counts)),
            }
        )
    return aligned([[*rows[0]], *([*row.values()] for row in rows)])


def gain_table(bicubic: Measurement, others: Sequence[Measurement]) -> str:
    """Each picture's RGB PSNR with bicubic, and what each setting adds to it."""
    base = np.array([figures.psnr for figures in bicubic.images.values()])
    gains = np.array([[figures.psnr for figures in each.images.values()] for each in others]) - base
    rows = [["picture", "bicubic", *(label(each.dial) for each in others)]]
    for name, start, row in zip(bicubic.images, base, gains.T, strict=True):
        rows.append([printable(name), f"{start:.3f}", *(f"{gain:+.3f}" for gain in row)])
    for name, row in (("median gain", np.median(gains, 1)), ("least gain", gains.min(1))):
        rows.append([name, "", *(f"{gain:+.3f}" for gain in row)])
    return aligned(rows)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
