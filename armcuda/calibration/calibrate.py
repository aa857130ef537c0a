"""Gives a model its tables, default `eta`, context and int8 steps, from pictures."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from armcuda.calibration.context import needed_context
from armcuda.calibration.machine import Machine
from armcuda.calibration.peaks import with_peaks
from armcuda.calibration.ranges import with_ranges
from armcuda.calibration.survey import Survey, survey
from armcuda.calibration.tables import Binning, build_tables, default_eta
from armcuda.data.folders import Example, PictureFolder
from armcuda.data.graphics import draw_graphics
from armcuda.data.inputs import Inputs
from armcuda.data.reduction import Levels, reduce_by_area
from armcuda.models.any_model import AnyModel
from armcuda.models.model import Model
from armcuda.models.tables import RULES

DEFAULT_LOSS = 0.03  # dB that the default eta may give up
WINDOW = 192  # input pixels: many small draws see more kinds of damage than a few whole pictures
DRAWN_INPUTS, DRAWN_SIDE = 64, 48


def made_for_looks(model: AnyModel) -> bool:
    """Whether it may lose to bicubic in PSNR: a student, or a single network from elsewhere."""
    if target := model.training.get("calibration", {}).get("target"):
        return bool(target != "truth")
    foreign = "recipe" not in model.training and model.branches == 2
    return foreign or bool(model.training.get("teacher"))


def check_loss(loss: float | None) -> None:
    if loss is not None and not loss >= 0:
        raise ValueError(f"the loss must be 0 dB or more, not {loss}")


def calibrate(
    model: AnyModel,
    pictures: PictureFolder,
    inputs: Inputs,
    binning: Binning,
    machine: Machine,
    trust_widest: bool = False,
    loss: float | None = None,
) -> tuple[AnyModel, Survey]:
    """The calibrated model, and the patches that its tables came from.

    loss: the dB that the default `eta` may give up.
    """
    check_loss(loss)
    window = WINDOW if inputs.damaged or inputs.teacher else None
    inputs = replace(inputs, grey=model.channels == 1, window=window)
    examples = pictures.with_progress("calibrating")
    if isinstance(model, Model):  # a guest has no int8 form, and its context is fixed
        measured = with_peaks(model, _telling_inputs(pictures, inputs))
        measured = with_ranges(measured, pictures, inputs)
        context = needed_context(measured, pictures, inputs, binning.patch, machine)
        model = replace(measured, context=context)
    surveyed = survey(
        model, examples, inputs, binning.patch, [binning.operator], machine, trust_widest
    )
    target = "widest" if trust_widest else "teacher" if inputs.teacher else "truth"
    record = {
        "inputs": len(surveyed),
        "damage": inputs.damage,
        "seed": inputs.seed,
        "target": target,
    }
    tables = build_tables(surveyed, binning)
    training = model.training | {"calibration": record}
    model = replace(model, tables=tables, training=training)  # type: ignore[type-var]
    if loss is None:
        # A flat patch's blocks weigh little in PSNR, but they show beside a patch that is cleaned
        # better. So a model that cleans for looks gives up nothing.
        loss = 0 if inputs.damaged and target != "truth" else DEFAULT_LOSS
    etas = {rule: default_eta(model, rule, surveyed, loss) for rule in RULES}
    return model.with_tables(replace(tables, default_eta=etas)), surveyed


def _telling_inputs(pictures: PictureFolder, inputs: Inputs) -> Iterator[Levels]:
    """Parts of the pictures, and drawn graphics, whose edges are harder than any photograph's."""
    inputs, scale = replace(inputs, teacher=None, window=WINDOW), pictures.scale
    for example in pictures:
        yield from (pair.small for pair in islice(inputs.of(example, scale), 2))
    rng = np.random.default_rng(inputs.seed)
    for _ in range(DRAWN_INPUTS):
        drawn = Example("drawn", draw_graphics(DRAWN_SIDE, scale, rng), None)
        yield inputs.pair(drawn, scale, rng, reduce_by_area).small
