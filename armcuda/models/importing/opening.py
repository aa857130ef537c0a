"""A file of another framework as a model."""

from __future__ import annotations

from pathlib import Path

from armcuda.models.importing.context import imported_context
from armcuda.models.importing.errors import blaming
from armcuda.models.importing.ncnn_layers import import_ncnn
from armcuda.models.model import Model


def import_model(path: Path) -> Model:
    with blaming(path):
        graph, weights = import_ncnn(path)
        context = imported_context(graph)
        return Model(graph, weights, context, training={"source": path.name})
