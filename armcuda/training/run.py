"""A training run in its folder: started, or resumed from its checkpoint, and taken to its end."""

from __future__ import annotations

import sys
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from armcuda.data.folders import CHECKPOINT_FILE, CURVES_FILE, MODEL_FILE, PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.networks.graph import Graph
from armcuda.networks.supernet import Supernet
from armcuda.training.checkpoint import Checkpoint
from armcuda.training.crops import CropSource
from armcuda.training.curves import plot_curves
from armcuda.training.optimizers import raise_contrast
from armcuda.training.processes import Ranks, default_precision
from armcuda.training.recipes import Recipe
from armcuda.training.trainer import Trainer
from armcuda.training.validation import Validation
from armcuda.training.warm_start import start_from, start_name


@dataclass(frozen=True)
class RunSettings:
    """With the pictures and the number of processes, all that decides a run's weights."""

    graph: Graph
    recipe: Recipe
    inputs: Inputs
    precision: str | None = None  # by default the device's usual one
    start_from: str | None = None
    clips: Path | None = None  # a folder of videos, from which some sequences are cut

    def __post_init__(self) -> None:
        if self.clips and self.inputs.frames == 1:
            raise ValueError("--clips needs --damage sequences")

    def record(self) -> dict[str, Any]:
        """What a checkpoint keeps of them, beside the graph and the recipe."""
        teacher = self.inputs.teacher
        return {
            "seed": self.inputs.seed,
            "damage": self.inputs.damage,
            "start_from": self.start_from and start_name(self.start_from, self.graph.scale),
            **(teacher.record() if teacher else {"teacher": None}),
        }


def run_steps(
    run: RunSettings,
    pictures: PictureFolder,
    validation: Validation | None,
    folder: Path,
    ranks: Ranks,
    save_every: int,
) -> Checkpoint:
    """Only rank 0 validates, and reads and writes the checkpoint: no disk need be shared."""
    precision, seed = run.precision or default_precision(ranks.device), run.inputs.seed
    settings = run.record() | {"precision": precision, "processes": ranks.size}
    state = Checkpoint(run.graph, run.recipe, settings, 0, {}, {})
    saved = _saved_run(folder, state) if ranks.leads else None
    supernet = Supernet(run.graph, saved.weights if saved else None, seed)
    if not saved:
        first = supernet.first_kernels.detach()
        first.copy_(raise_contrast(first, run.recipe.contrast))
    if ranks.leads and run.start_from and not saved:
        start_from(supernet, run.start_from)
    folder.mkdir(parents=True, exist_ok=True)

    with closing(CropSource(pictures, run.recipe, run.inputs, folder, run.clips)) as crops:
        settings |= {"pictures": len(crops), "data_checksum": crops.checksum}
        trainer = Trainer(supernet, crops, run.recipe, seed, ranks.device, precision)
        if saved:
            _require_same(saved, state, folder)
            _restore(trainer, saved, folder)
            state = replace(saved, settings=settings)
            print(f"resuming after step {saved.steps_done}", file=sys.stderr)
        ranks.share(trainer.optimizer.state.values())
        trainer.steps_done = ranks.share_number(trainer.steps_done)
        try:
            return _advance(trainer, state, validation, folder, ranks, save_every)
        except FloatingPointError as error:
            path = folder / CHECKPOINT_FILE
            cure = f"{path} is the last good checkpoint: give it to --start-from, in a new folder"
            raise FloatingPointError(
                f"{error}; {cure if path.exists() else 'train again'} with a lower --rate"
            ) from error


def _advance(
    trainer: Trainer,
    state: Checkpoint,
    validation: Validation | None,
    folder: Path,
    ranks: Ranks,
    save_every: int,
) -> Checkpoint:
    steps = state.recipe.steps
    with tqdm(
        desc="training",
        total=steps,
        initial=trainer.steps_done,
        unit="step",
        disable=not ranks.leads,
        mininterval=0.2 if sys.stderr.isatty() else 60,
    ) as bar:
        while trainer.steps_done < steps:
            stop = min((trainer.steps_done // save_every + 1) * save_every, steps)
            count, total = stop - trainer.steps_done, 0.0
            for _ in range(count):
                total += trainer.step()
                bar.update()
            trainer.check_finite()
            entry: dict[str, Any] = {"step": stop, "loss": ranks.mean(total / count)}
            state = replace(
                state,
                steps_done=stop,
                weights=trainer.supernet.export_weights(),
                optimizer={name: t.cpu().numpy() for name, t in trainer.optimizer.state.items()},
                history=[*state.history, entry],
            )
            if validation:
                entry["psnr"] = validation.psnr_per_branch(state.model())
            if ranks.leads:
                state.save(folder / CHECKPOINT_FILE)
                bar.write(_progress_line(state.graph, entry), sys.stdout)
                sys.stdout.flush()
                plot_curves(folder / CURVES_FILE, state.graph, state.history)
    return state


def _progress_line(graph: Graph, entry: dict[str, Any]) -> str:
    names = ("bicubic", *(f"width {width}" for width in graph.widths))
    figures = [
        f"{name} {psnr:.3f} dB" for name, psnr in zip(names, entry.get("psnr", ()), strict=False)
    ]
    return ", ".join([f"step {entry['step']}: loss {entry['loss']:.5f}", *figures])


def _saved_run(folder: Path, wanted: Checkpoint) -> Checkpoint | None:
    if not (folder / CHECKPOINT_FILE).exists():
        if (folder / MODEL_FILE).exists():
            raise FileExistsError(
                f"{folder} holds a model, and no checkpoint to resume: give -o a new folder"
            )
        return None
    saved = Checkpoint.load(folder / CHECKPOINT_FILE)
    _require_same(saved, wanted, folder)
    return saved


def _require_same(saved: Checkpoint, wanted: Checkpoint, folder: Path) -> None:
    def described(run: Checkpoint) -> dict[str, Any]:
        graph, recipe = run.graph, asdict(run.recipe)
        network = {"backbone": graph.backbone, "scale": graph.scale, "widths": graph.widths}
        return {**network, "recipe": recipe.pop("name"), **recipe, **run.settings}

    before = described(saved)
    differences = [
        f"{name} was {before.get(name)}, now {value}"
        for name, value in described(wanted).items()
        if before.get(name) != value
    ]
    if not differences and saved.graph != wanted.graph:
        differences = ["the backbone's layers have changed"]
    if differences:
        raise ValueError(
            f"{folder} holds a run with other settings ({'; '.join(differences)}): restore them "
            f"to resume, or give -o a new folder, with --start-from {folder / CHECKPOINT_FILE} "
            "to build on its weights"
        )


def _restore(trainer: Trainer, saved: Checkpoint, folder: Path) -> None:
    state = trainer.optimizer.state
    if {name: t.shape for name, t in state.items()} != {
        name: array.shape for name, array in saved.optimizer.items()
    }:
        raise ValueError(f"{folder / CHECKPOINT_FILE} is damaged: its optimizer does not fit")
    for name, tensor in state.items():
        tensor.copy_(torch.tensor(saved.optimizer[name]))
    trainer.steps_done = saved.steps_done
