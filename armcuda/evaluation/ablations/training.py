"""The ablations that train: the number of subnets, and the power that draws them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from armcuda.evaluation.ablations.bench import Curve
from armcuda.evaluation.ablations.lab import Lab
from armcuda.networks.backbones import backbone_graph
from armcuda.training.recipes import Recipe

SUBNET_COUNTS = (1, 2, 3, 5)
POWERS = (0, 1, 2, 3)
USUAL_SUBNETS, USUAL_POWER = 3, 2
WIDTH_STEP = 4  # CARN's groups


@dataclass(frozen=True)
class TrainedRun:
    widths: tuple[int, ...]
    steps_per_width: list[int]
    single_branches: Curve
    curve: Curve


@dataclass(frozen=True)
class TrainingResults:
    backbone: str
    recipe: Recipe
    subnets: dict[int, TrainedRun]
    powers: dict[int, TrainedRun]
    other_seed: TrainedRun  # of the usual run: how large a difference is mere chance


def ablate_training(lab: Lab, backbone: str) -> TrainingResults:
    widest = backbone_graph(backbone, lab.scale).widths[-1]

    def run(subnets: int = USUAL_SUBNETS, power: int = USUAL_POWER, lab: Lab = lab) -> TrainedRun:
        graph = backbone_graph(backbone, lab.scale, even_widths(widest, subnets))
        model, steps = lab.train(graph, f"{subnets} subnets, power {power}", power=power)
        bench = lab.bench(model)
        return TrainedRun(graph.widths, steps, bench.single_branches(), bench.curve())

    usual = run()
    return TrainingResults(
        backbone,
        lab.recipe,
        {count: usual if count == USUAL_SUBNETS else run(count) for count in SUBNET_COUNTS},
        {power: usual if power == USUAL_POWER else run(power=power) for power in POWERS},
        run(lab=replace(lab, seed=lab.seed + 1)),
    )


def even_widths(widest: int, count: int) -> Sequence[int]:
    return [WIDTH_STEP * round(widest * (j + 1) / count / WIDTH_STEP) for j in range(count)]
