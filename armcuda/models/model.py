"""A model whose graph our own kernels run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.images.views import INTERPOLATION_RADIUS
from armcuda.models.any_model import KIND, AnyModel, LayerCost
from armcuda.models.container import Tensors, damage_named, read_container, with_prefix
from armcuda.models.ranges import Ranges
from armcuda.models.tables import Tables
from armcuda.networks.costs import (
    halos,
    layer_multiply_adds,
    multiply_adds,
    parameter_count,
    receptive_radius,
)
from armcuda.networks.graph import Graph
from armcuda.networks.lowering import lower
from armcuda.networks.program import Program

MAX_CONTEXT = 256
FAINT_REACH = 16  # pixels beyond its context in which ESRGAN still moves a result by a level


def full_context(graph: Graph) -> int:
    """All that the network reads around a pixel, as far as a model may have it."""
    return min(receptive_radius(graph), MAX_CONTEXT)


@dataclass(frozen=True, eq=False)
class Model(AnyModel):
    graph: Graph
    weights: dict[str, NDArray[np.float32]]
    context: int
    tables: Tables | None = None
    training: dict[str, Any] = field(default_factory=dict)
    # For int8 on one channel: the largest value in calibration, by [branch - 1, layer, channel].
    peaks: NDArray[np.float32] | None = None
    ranges: Ranges | None = None

    def __post_init__(self) -> None:
        for name, shape in self.graph.parameter_shapes().items():
            weight = self.weights.get(name)
            if weight is None or weight.shape != shape or weight.dtype != np.float32:
                raise ValueError(f"it needs a float32 tensor {name} of shape {shape}")
            if not np.isfinite(weight).all():
                raise ValueError(f"its tensor {name} is not finite")
        if type(self.context) is not int or not 0 <= self.context <= MAX_CONTEXT:
            raise ValueError(f"its context must be 0 to {MAX_CONTEXT} pixels, not {self.context!r}")
        self._check_tables()
        if self.peaks is not None and not (
            self.peaks.ndim == 3
            and self.peaks.shape[:2] == (len(self.graph.widths), len(self.graph.layers))
            and np.isfinite(self.peaks).all()
        ):
            raise ValueError("its peaks need finite values for each width, layer and channel")

    @property
    def architecture(self) -> str:
        return self.graph.backbone

    @property
    def runtime(self) -> str:
        return "native"

    @property
    def scale(self) -> int:
        return self.graph.scale

    @property
    def channels(self) -> int:
        return self.graph.channels

    @property
    def widths(self) -> tuple[int, ...]:
        return self.graph.widths

    @property
    def parameters(self) -> int:
        return parameter_count(self.graph)

    @cached_property
    def reach(self) -> int:
        # Inside a region a deep network sees further than its context, though ever more faintly.
        radius = min(receptive_radius(self.graph), self.context + FAINT_REACH)
        return max(radius, INTERPOLATION_RADIUS)

    @cached_property
    def cuts_context(self) -> bool:
        return self.context < receptive_radius(self.graph)

    @property
    def fold(self) -> int:
        return self.graph.fold

    def multiply_adds(self, branch: int) -> int:
        return multiply_adds(self.graph, range(self.branches)[branch])

    def layer_costs(self, branch: int) -> list[LayerCost]:
        graph = self.graph
        work: Counter[tuple[int, int]] = Counter()
        for layer, halo in zip(graph.layers, halos(graph, self.context), strict=True):
            work[layer.zoom, halo] += layer_multiply_adds(graph, layer, branch) if branch else 0
        return [LayerCost(*area, float(amount)) for area, amount in work.items() if amount]

    def programs(self, strength: float = 1.0, keep_grey: bool = False) -> list[Program]:
        """One for each branch from 1 up. `lower` explains the options."""
        return [
            lower(self.graph, self.weights, branch, self.context, strength, keep_grey)
            for branch in range(1, self.graph.branches)
        ]

    def _stored(self) -> tuple[Tensors, dict[str, Any]]:
        tensors: Tensors = {f"weights/{name}": array for name, array in self.weights.items()}
        tensors["costs"] = np.array(self.costs)
        if self.peaks is not None:
            tensors["peaks"] = self.peaks
        if self.ranges:
            tensors |= self.ranges.stored()
        return tensors, {"graph": self.graph.to_dict()}

    @staticmethod
    def load(path: str | Path) -> Model:
        tensors, description = read_container(path, KIND)
        if "guest" in description:
            raise ValueError(f"{path} holds a guest network, which has no graph")
        with damage_named(path):
            return Model.from_stored(tensors, description)

    @staticmethod
    def from_stored(tensors: Tensors, description: dict[str, Any]) -> Model:
        return Model(
            Graph.from_dict(description["graph"]),
            with_prefix(tensors, "weights/"),
            description["context"],
            Tables.from_stored(tensors, description["routing"]),
            dict(description["training"]),
            tensors.get("peaks"),
            Ranges.from_stored(tensors),
        )
