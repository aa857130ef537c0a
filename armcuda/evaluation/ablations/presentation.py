"""The ablations' results as text tables and plots."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from armcuda.calibration.panels import panels
from armcuda.calibration.survey import pooled
from armcuda.calibration.tables import build_tables, patch_psnr
from armcuda.evaluation.ablations.bench import USUAL, Bench, Curve, psnr_at
from armcuda.evaluation.ablations.rivals import RivalResults
from armcuda.evaluation.ablations.routing import RoutingResults
from armcuda.evaluation.ablations.training import TrainedRun, TrainingResults
from armcuda.evaluation.report import aligned
from armcuda.models.tables import SCORE_UNIT

COSTS = (0.2, 0.4, 0.6, 0.8)
_AT_COSTS = [f"at {cost}" for cost in COSTS]


def routing_tables(results: RoutingResults) -> str:
    rivals = {"thresholds": results.thresholds} | {
        f"width {width}": point
        for width, point in zip(results.widths, results.single_branches[1:], strict=True)
    }
    against = [["rival", "cost", "PSNR", *(f"{rule} table" for rule in results.rules)]] + [
        [name, f"{cost:.3f}", f"{psnr:.3f}"]
        + [f"{psnr_at(curve, cost) - psnr:+.3f}" for curve in results.rules.values()]
        for name, (cost, psnr) in rivals.items()
    ]
    rules = [["rule", *_AT_COSTS], *([name, *_along(c)] for name, c in results.rules.items())]
    ranked = [f"rho: {name}" for name in results.correlations[USUAL.operator]]
    operators = [["operator", *_AT_COSTS, *ranked]] + [
        [name, *_along(curve)]
        + ["none" if rho is None else f"{rho:+.2f}" for rho in results.correlations[name].values()]
        for name, curve in results.operators.items()
    ]
    bins = [["K", *_AT_COSTS, "table's RMS error"]] + [
        [str(count), *_along(curve), f"{results.prediction_error[count]:.2f}"]
        for count, curve in results.bins.items()
    ]
    return "\n\n".join(map(aligned, (against, rules, operators, bins)))


def training_tables(results: TrainingResults) -> str:
    def row(name: object, run: TrainedRun) -> list[str]:
        singles = (f"{psnr:.3f}" for _, psnr in run.single_branches[1:])
        lists = (map(str, run.widths), map(str, run.steps_per_width), singles)
        return [str(name), *map(" / ".join, lists), *_along(run.curve)]

    columns = ["widths", "steps of each", "PSNR of each", *_AT_COSTS]
    subnets = [["subnets", *columns], *(row(*item) for item in results.subnets.items())]
    powers = [["power", *columns], *(row(*item) for item in results.powers.items())]
    return "\n\n".join(map(aligned, (subnets, [*powers, row("2, next seed", results.other_seed)])))


def rival_tables(results: RivalResults) -> str:
    networks = [["network", "weights", "multiply-adds a pixel", "PSNR"]]
    networks.append(["bicubic", "0", "0", f"{results.bicubic:.3f}"])
    for name, each in results.networks.items():
        networks.append([name, f"{each.weights:,}", f"{each.multiply_adds:,}", f"{each.psnr:.3f}"])
    cost, psnr = results.classified
    routed = [["design", "weights", f"PSNR at ClassSR's cost, {cost:.3f}", *_AT_COSTS]]
    routed.append(["ClassSR", f"{results.weights['ClassSR']:,}", f"{psnr:.3f}", *[""] * len(COSTS)])
    for name, curve in results.curves.items():
        weights = f"{results.weights[name]:,}"
        routed.append([name, weights, f"{psnr_at(curve, cost):.3f}", *_along(curve)])
    return "\n\n".join(map(aligned, (networks, routed)))


def plot_routing(path: Path, results: RoutingResults, bench: Bench, title: str) -> None:
    with panels(path, 4, title) as (rivals, operators, bins, correlation):
        rivals.plot(*results.thresholds, "k^", label="fixed thresholds", zorder=3)
        singles = zip(*results.single_branches, strict=True)
        rivals.plot(*singles, "D", color="grey", label="single branches", markersize=5)
        tables = {f"{rule} table": curve for rule, curve in results.rules.items()}
        _draw(rivals, "tables against their rivals", tables)
        _draw(operators, "edge operators", results.operators)
        _draw(bins, "bins", {f"K = {count}": curve for count, curve in results.bins.items()})

        scores, _, errors = pooled(bench.test, USUAL.operator)
        correlation.scatter(scores / SCORE_UNIT, patch_psnr(errors[-1]), 3, alpha=0.4, linewidths=0)
        table = build_tables(bench.valid, USUAL)
        edges = np.linspace(table.low, table.high, USUAL.bins + 1)
        quality = table.quality["psnr"][-1]
        correlation.stairs(quality, edges, baseline=None, color="black", label="validation table")
        correlation.set(title="test patches", xlabel="edge score", ylabel="widest branch (dB)")
        correlation.legend()


def plot_training(path: Path, results: TrainingResults) -> None:
    title = f"{results.backbone}, {results.recipe.steps:,} steps a run"
    with panels(path, 2, title) as (subnets, powers):
        powers.sharey(subnets)
        for panel in (subnets, powers):
            again = zip(*results.other_seed.curve, strict=True)
            panel.plot(*again, "k:", label="3 subnets, power 2, next seed")
        _draw(subnets, "number of subnets", {str(n): r.curve for n, r in results.subnets.items()})
        _draw(powers, "sampling power", {str(n): run.curve for n, run in results.powers.items()})


def _along(curve: Curve) -> list[str]:
    return [f"{psnr_at(curve, cost):.3f}" for cost in COSTS]


def _draw(panel: Axes, title: str, curves: Mapping[str, Curve]) -> None:
    for name, curve in curves.items():
        panel.plot(*zip(*curve, strict=True), label=name, linewidth=1.2)
    panel.set(title=title, xlabel="share of the widest branch's work", ylabel="RGB PSNR (dB)")
    panel.legend(loc="lower right")
