"""From pictures to a finished model: training, and then calibration."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from armcuda.atomic import protecting, sole_use_of
from armcuda.calibration.calibrate import calibrate, check_loss
from armcuda.calibration.machine import Machine
from armcuda.calibration.survey import Survey
from armcuda.calibration.tables import Binning
from armcuda.data.folders import MODEL_FILE, PictureFolder, printable
from armcuda.models.any_model import AnyModel
from armcuda.models.model import Model
from armcuda.networks.supernet import Supernet
from armcuda.training.checkpoint import Checkpoint
from armcuda.training.processes import Ranks, default_precision, ranks_on
from armcuda.training.run import RunSettings, run_steps
from armcuda.training.validation import Validation


def train_and_calibrate(
    run: RunSettings,
    data: Path,
    valid: Path,
    folder: Path,
    machine: Machine,
    save_every: int | None = None,
    operator: str = Binning.operator,
    loss: float | None = None,
) -> tuple[AnyModel, Survey] | None:
    """Starts or resumes the run in `folder`, and saves its model there.

    operator, loss: as for `calibrate`.
    Returns None where this process saves none: it is not rank 0, or the model was finished before.
    """
    graph, inputs = run.graph, run.inputs
    if save_every is None:
        save_every = min(max(run.recipe.steps // 10, 50), 1000)
    if save_every < 1:
        raise ValueError(f"--save-every must be positive, not {save_every}")
    check_loss(loss)
    # A missing device or engine is named now, and not at the first validation.
    machine.upscaler(Model(graph, Supernet(graph).export_weights(), 0))
    pictures = inputs.folder(data, graph.scale, run.recipe.patch, "train")

    with ExitStack() as held:
        with ranks_on(torch.device(machine.device or "cpu")) as ranks:
            if not ranks.leads:
                run_steps(run, pictures, None, folder, ranks, save_every)
                return None
            valid_pictures = inputs.folder(valid, graph.scale)
            validation = Validation(valid_pictures, inputs, machine)
            held.enter_context(sole_use_of(folder))
            held.enter_context(protecting([*pictures.files, *valid_pictures.files]))
            print(_announcement(run, pictures, ranks), file=sys.stderr)
            checkpoint = run_steps(run, pictures, validation, folder, ranks, save_every)
        path = folder / MODEL_FILE
        if _holds(path, checkpoint):
            # It may have been calibrated anew since.
            print(f"{printable(path)} is finished, and stays as it is")
            return None
        model, surveyed = calibrate(
            checkpoint.model(),
            valid_pictures,
            inputs,
            Binning(operator=operator),
            machine,
            loss=loss,
        )
        model.save(path)
        return model, surveyed


def _holds(path: Path, checkpoint: Checkpoint) -> bool:
    try:
        weights = Model.load(path).weights
    except (OSError, ValueError):
        return False
    final = checkpoint.weights
    return weights.keys() == final.keys() and all(
        np.array_equal(weights[name], final[name]) for name in final
    )


def _announcement(run: RunSettings, pictures: PictureFolder, ranks: Ranks) -> str:
    graph, recipe, inputs = run.graph, run.recipe, run.inputs
    precision = run.precision or default_precision(ranks.device)
    return printable(
        f"{graph.backbone} x{graph.scale} at widths {', '.join(map(str, graph.widths))}: "
        f"{recipe.steps:,} steps of the {recipe.name} recipe in {precision} on {ranks.device}, "
        f"{len(pictures.paths)} pictures, {inputs.describe(pictures)}"
    )
