"""A file of another framework as a model."""

from __future__ import annotations

from pathlib import Path

from armcuda.models.importing.errors import blaming
from armcuda.models.importing.ncnn_layers import import_ncnn
from armcuda.models.model import MAX_CONTEXT, Model
from armcuda.networks.costs import receptive_radius


def import_model(path: Path) -> Model:
    with blaming(path):
        graph, weights = import_ncnn(path)
        context = min(receptive_radius(graph), MAX_CONTEXT)
        return Model(graph, weights, context, training={"source": path.name})
