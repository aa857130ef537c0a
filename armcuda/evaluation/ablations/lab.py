"""What the ablations that train have in common: their pictures, recipe and machine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from tqdm import trange

from armcuda.calibration.machine import Machine
from armcuda.data.folders import PictureFolder
from armcuda.evaluation.ablations.bench import USUAL, Bench
from armcuda.models.model import Model, full_context
from armcuda.networks.graph import Graph
from armcuda.networks.supernet import Supernet
from armcuda.training.batches import Crops
from armcuda.training.processes import default_precision
from armcuda.training.recipes import PAPER, Recipe
from armcuda.training.trainer import Trainer

# The paper's recipe on smaller batches, with a rate that gets somewhere in a short run.
SHORT = replace(PAPER, steps=1500, batch=4, patch=24, rate=2e-3)


@dataclass(frozen=True)
class Lab:
    recipe: Recipe
    crops: Crops
    valid: PictureFolder
    test: PictureFolder
    seed: int
    device: torch.device
    machine: Machine

    @property
    def scale(self) -> int:
        return self.test.scale

    def train(
        self, graph: Graph, title: str, crops: Crops | None = None, **changes: Any
    ) -> tuple[Model, list[int]]:
        """A model from random weights, and each width's steps. `changes` are to the recipe."""
        recipe, supernet = replace(self.recipe, **changes), Supernet(graph, seed=self.seed)
        precision = default_precision(self.device)
        trainer = Trainer(supernet, crops or self.crops, recipe, self.seed, self.device, precision)
        steps = [0] * len(graph.widths)
        for step in trange(recipe.steps, desc=title, leave=False, disable=None, unit="step"):
            steps[trainer.draw_branch(step) - 1] += 1
            trainer.step()
        return Model(graph, supernet.export_weights(), full_context(graph)), steps

    def bench(self, model: Model, with_valid: bool = True) -> Bench:
        valid = self.valid if with_valid else None
        return Bench.of(model, valid, self.test, [USUAL.operator], self.machine)
