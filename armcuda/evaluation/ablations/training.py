"""The ablations that train: the number of subnets, and the power that draws them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from tqdm import tqdm

from armcuda.evaluation.ablations.bench import Bench, Curve
from armcuda.models.model import Model, full_context
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.supernet import Supernet
from armcuda.training.crops import CropSource
from armcuda.training.processes import default_precision
from armcuda.training.recipes import PAPER, Recipe
from armcuda.training.trainer import Trainer

# The paper's recipe on smaller batches, with a rate that gets somewhere in a short run.
SHORT = replace(PAPER, steps=1500, batch=4, patch=24, rate=2e-3)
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


def ablate_training(
    backbone: str,
    scale: int,
    recipe: Recipe,
    crops: CropSource,
    seed: int,
    device: torch.device,
    bench_of: Callable[[Model], Bench],
) -> TrainingResults:
    widest = backbone_graph(backbone, scale).widths[-1]
    precision = default_precision(device)

    def run(subnets: int = USUAL_SUBNETS, power: int = USUAL_POWER, seed: int = seed) -> TrainedRun:
        graph = backbone_graph(backbone, scale, even_widths(widest, subnets))
        supernet = Supernet(graph, seed=seed)
        own_recipe = replace(recipe, power=power)
        trainer = Trainer(supernet, crops, own_recipe, seed, device, precision)
        steps = [0] * subnets
        title = f"{subnets} subnets, power {power}, seed {seed}"
        for step in tqdm(range(recipe.steps), title, leave=False, disable=None, unit="step"):
            steps[trainer.draw_branch(step) - 1] += 1
            trainer.step()
        bench = bench_of(Model(graph, supernet.export_weights(), full_context(graph)))
        return TrainedRun(graph.widths, steps, bench.single_branches(), bench.curve())

    usual = run()
    return TrainingResults(
        backbone,
        recipe,
        {count: usual if count == USUAL_SUBNETS else run(count) for count in SUBNET_COUNTS},
        {power: usual if power == USUAL_POWER else run(power=power) for power in POWERS},
        run(seed=seed + 1),
    )


def even_widths(widest: int, count: int) -> Sequence[int]:
    return [WIDTH_STEP * round(widest * (j + 1) / count / WIDTH_STEP) for j in range(count)]
