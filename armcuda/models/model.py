"""A model, and its `.safetensors` file."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.models.container import Tensors, read_container, write_container
from armcuda.models.tables import RULES, Tables
from armcuda.networks.costs import branch_costs, receptive_radius
from armcuda.networks.graph import Graph
from armcuda.networks.lowering import lower
from armcuda.networks.program import Program

KIND = "model"
UNCALIBRATED_PATCH = 32
MAX_CONTEXT = 256


def full_context(graph: Graph) -> int:
    """All that the network reads around a pixel, as far as a model may have it."""
    return min(receptive_radius(graph), MAX_CONTEXT)


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    weights: dict[str, NDArray[np.float32]]
    context: int  # how many input pixels beyond a region its layers are computed, at most
    tables: Tables | None = None  # without them there is no `eta`, and the widest is the default
    training: dict[str, Any] = field(default_factory=dict)
    # For int8: the largest value seen in calibration, by [branch - 1, layer, channel].
    peaks: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        for name, shape in self.graph.parameter_shapes().items():
            weight = self.weights.get(name)
            if weight is None or weight.shape != shape or weight.dtype != np.float32:
                raise ValueError(f"it needs a float32 tensor {name} of shape {shape}")
            if not np.isfinite(weight).all():
                raise ValueError(f"its tensor {name} is not finite")
        if type(self.context) is not int or not 0 <= self.context <= MAX_CONTEXT:
            raise ValueError(f"its context must be 0 to {MAX_CONTEXT} pixels, not {self.context!r}")
        if (
            self.tables
            and len(self.tables.quality[self.tables.default_rule]) != self.graph.branches
        ):
            raise ValueError(f"its tables need a row for each of {self.graph.branches} branches")
        if self.peaks is not None and not (
            self.peaks.ndim == 3
            and self.peaks.shape[:2] == (len(self.graph.widths), len(self.graph.layers))
            and np.isfinite(self.peaks).all()
        ):
            raise ValueError("its peaks need finite values for each width, layer and channel")

    @property
    def scale(self) -> int:
        return self.graph.scale

    @property
    def patch(self) -> int:
        return self.tables.patch if self.tables else UNCALIBRATED_PATCH

    @cached_property
    def costs(self) -> list[float]:
        return branch_costs(self.graph)

    def programs(self, strength: float = 1.0, keep_grey: bool = False) -> list[Program]:
        """One for each branch from 1 up. `lower` explains the options."""
        return [
            lower(self.graph, self.weights, branch, self.context, strength, keep_grey)
            for branch in range(1, self.graph.branches)
        ]

    def save(self, path: str | Path) -> None:
        tensors: Tensors = {f"weights/{name}": array for name, array in self.weights.items()}
        tensors["costs"] = np.array(self.costs)
        if self.peaks is not None:
            tensors["peaks"] = self.peaks
        routing = None
        if tables := self.tables:
            tensors |= {f"tables/{rule}": table for rule, table in tables.quality.items()}
            routing = {
                "operator": tables.operator,
                "patch": tables.patch,
                "low": tables.low,
                "high": tables.high,
                # JSON has no infinity.
                "default_eta": {
                    rule: None if math.isinf(eta) else eta
                    for rule, eta in tables.default_eta.items()
                },
            }
        description = {
            "graph": self.graph.to_dict(),
            "context": self.context,
            "routing": routing,
            "training": self.training,
        }
        write_container(path, KIND, tensors, description)

    @staticmethod
    def load(path: str | Path) -> Model:
        tensors, description = read_container(path, KIND)
        weights = {
            name.removeprefix("weights/"): array
            for name, array in tensors.items()
            if name.startswith("weights/")
        }
        try:
            routing = description["routing"]
            return Model(
                Graph.from_dict(description["graph"]),
                weights,
                description["context"],
                None if routing is None else _tables(routing, tensors),
                dict(description["training"]),
                tensors.get("peaks"),
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is a damaged model: bad description ({error!r})") from error
        except ValueError as error:
            raise ValueError(f"{path} is a damaged model: {error}") from error


def _tables(routing: dict[str, Any], tensors: Tensors) -> Tables:
    return Tables(
        routing["operator"],
        routing["patch"],
        routing["low"],
        routing["high"],
        {rule: tensors[f"tables/{rule}"] for rule in RULES if f"tables/{rule}" in tensors},
        {rule: math.inf if eta is None else eta for rule, eta in routing["default_eta"].items()},
    )
