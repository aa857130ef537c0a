"""Tries an imported graph on a test picture, as a file may load and still give nonsense."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armcuda import _cpu
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.models.probe import UNRELATED_DRIFT, Likeness, probe_planes
from armcuda.native import finish, instruction_set
from armcuda.networks.lowering import lower
from armcuda.networks.nodes import INPUT, Add, Affine, Node, Resize

SIDE = 16
HEADROOM = 16  # the engine clamps its result, so it makes one that is this many times fainter


def checked_model(readings: Sequence[Model], name: str) -> Model:
    """The first reading of a file, unless only another enlarges the picture."""
    usual, *others = readings
    likeness = _likeness(usual)
    if likeness.drift() > UNRELATED_DRIFT:
        for other in others:
            if _likeness(other).drift() < min(UNRELATED_DRIFT, likeness.drift() / 4):
                return other
    if likeness.is_correction:
        last = len(usual.graph.nodes)
        return _extended(usual, Resize(INPUT, usual.scale, "nearest"), Add((last, last + 1)))
    likeness.check(name)
    return usual


def _likeness(model: Model) -> Likeness:
    faint = _extended(model, Affine(len(model.graph.nodes), (1 / HEADROOM,), (0.5,)))
    program = lower(faint.graph, model.weights, len(model.widths), model.context)
    source = np.ascontiguousarray(probe_planes(model.channels)[:, ::2, ::2])
    result = np.empty((model.channels, SIDE * model.scale, SIDE * model.scale), np.float32)
    small, large = (Image(planes.transpose(1, 2, 0)) for planes in (source, result))
    plan = np.ones((1, 1), np.uint8)
    engine = finish(_cpu.packing([program], instruction_set(), False, 1), share=0)
    finish(engine.upscaling(small.native(), large.native(), SIDE, plan, 1), share=0)
    return Likeness(source, (result - 0.5) * HEADROOM)


def _extended(model: Model, *nodes: Node) -> Model:
    return replace(model, graph=replace(model.graph, nodes=(*model.graph.nodes, *nodes)))
