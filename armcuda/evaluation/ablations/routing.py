"""The ablations that need no training: thresholds, single widths, operators, K and correlation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from armcuda.calibration.survey import pooled
from armcuda.calibration.tables import build_tables, patch_psnr
from armcuda.evaluation.ablations.bench import USUAL, Bench, Curve, Point
from armcuda.models.tables import OPERATORS

BIN_COUNTS = (2, 5, 10, 30, 100)


@dataclass(frozen=True)
class RoutingResults:
    widths: tuple[int, ...]
    rules: dict[str, Curve]
    thresholds: Point
    single_branches: Curve
    operators: dict[str, Curve]
    bins: dict[int, Curve]
    prediction_error: dict[int, float]  # by K: RMS dB of the widest branch's table on test patches
    correlations: dict[str, dict[str, float | None]]  # by operator, and by what is ranked


def ablate_routing(bench: Bench) -> RoutingResults:
    return RoutingResults(
        bench.model.widths,
        {rule: bench.curve(rule) for rule in ("psnr", "mse")},
        _fixed_thresholds(bench),
        bench.single_branches(),
        {name: bench.curve(binning=replace(USUAL, operator=name)) for name in OPERATORS},
        {count: bench.curve(binning=replace(USUAL, bins=count)) for count in BIN_COUNTS},
        {count: _prediction_error(bench, count) for count in BIN_COUNTS},
        {name: _correlations(bench, name) for name in OPERATORS},
    )


def rank_correlation(first: NDArray[np.generic], second: NDArray[np.generic]) -> float | None:
    """Spearman's coefficient, with ties at their mean rank. A constant has none."""

    def ranks(values: NDArray[np.generic]) -> NDArray[np.float64]:
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.asarray((counts.cumsum() - counts / 2)[which])

    ranked = ranks(first), ranks(second)
    return float(np.corrcoef(*ranked)[0, 1]) if all(map(np.ptp, ranked)) else None


def _fixed_thresholds(bench: Bench) -> Point:
    """The paper's rival: thresholds that give each branch as many validation patches."""
    scores, _, _ = pooled(bench.valid, USUAL.operator)
    thresholds = np.quantile(scores, np.linspace(0, 1, bench.model.branches + 1)[1:-1])
    return bench.point(lambda scores: np.searchsorted(thresholds, scores).astype(np.uint8))


def _prediction_error(bench: Bench, bins: int) -> float:
    tables = build_tables(bench.valid, replace(USUAL, bins=bins))
    scores, _, errors = pooled(bench.test, USUAL.operator)
    misses = tables.quality["psnr"][-1, tables.bin_of(scores)] - patch_psnr(errors[-1])
    return float(np.sqrt(np.mean(misses**2)))


def _correlations(bench: Bench, operator: str) -> dict[str, float | None]:
    scores, _, errors = pooled(bench.test, operator)
    psnr = patch_psnr(errors)
    return {
        "PSNR": rank_correlation(scores, psnr[-1]),
        "dB gained": rank_correlation(scores, psnr[-1] - psnr[0]),
        "error removed": rank_correlation(scores, errors[0] - errors[-1]),
    }
