"""The training checkpoint: all that a run needs to go on as if it had never stopped."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from armcuda.models.any_model import AnyModel
from armcuda.models.catalogue import open_model
from armcuda.models.container import read_container, write_container
from armcuda.models.model import Model, full_context
from armcuda.networks.graph import Graph
from armcuda.training.recipes import Recipe

KIND = "checkpoint"

Arrays = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Checkpoint:
    graph: Graph
    recipe: Recipe
    settings: dict[str, Any]  # whatever else decides the result: seed, data, precision
    steps_done: int
    weights: Arrays
    optimizer: Arrays
    history: list[dict[str, Any]] = field(default_factory=list)

    def model(self) -> Model:
        """The weights so far, without tables."""
        training = {"recipe": asdict(self.recipe), "steps_done": self.steps_done, **self.settings}
        return Model(self.graph, self.weights, full_context(self.graph), None, training)

    def save(self, path: str | Path) -> None:
        tensors = {f"weights/{name}": array for name, array in self.weights.items()}
        tensors |= {f"optimizer/{name}": array for name, array in self.optimizer.items()}
        description = {
            "graph": self.graph.to_dict(),
            "recipe": asdict(self.recipe),
            "settings": self.settings,
            "steps_done": self.steps_done,
            "history": self.history,
        }
        write_container(path, KIND, tensors, description)

    @staticmethod
    def load(path: str | Path) -> Checkpoint:
        tensors, description = read_container(path, KIND)

        def section(name: str) -> Arrays:
            prefix = f"{name}/"
            return {
                key.removeprefix(prefix): array
                for key, array in tensors.items()
                if key.startswith(prefix)
            }

        try:
            checkpoint = Checkpoint(
                Graph.from_dict(description["graph"]),
                Recipe(**description["recipe"]),
                _migrated(dict(description["settings"])),
                int(description["steps_done"]),
                section("weights"),
                section("optimizer"),
                list(description["history"]),
            )
            checkpoint.model()  # checks the weights against the graph
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is a damaged checkpoint: {error}") from error
        return checkpoint


def damage_in(record: Mapping[str, Any]) -> str:
    """What a model or checkpoint was trained on. Version 0.1.0 recorded only `degrade`."""
    return str(record.get("damage", "light" if record.get("degrade") else "none"))


def _migrated(settings: dict[str, Any]) -> dict[str, Any]:
    damage = damage_in(settings)
    return {name: value for name, value in settings.items() if name != "degrade"} | {
        "damage": damage
    }


def kind_of(path: str | Path) -> str | None:
    """What one of our own files says it is: "model" or "checkpoint". None for any other file."""
    try:
        with safe_open(path, "numpy") as file:
            return str(json.loads(file.metadata()["armcuda"])["kind"])
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        return None


def is_checkpoint(path: str | Path) -> bool:
    return kind_of(path) == KIND


def open_trained(source: str, scale: int | None = None, backend: str | None = None) -> AnyModel:
    """A shipped name, a model file or a checkpoint, as a model."""
    return open_model(
        Checkpoint.load(source).model() if is_checkpoint(source) else source, scale, backend
    )
