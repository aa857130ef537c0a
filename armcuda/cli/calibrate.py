"""`armcuda calibrate`."""

from __future__ import annotations

import argparse
import math
from dataclasses import replace
from pathlib import Path

from armcuda.atomic import protecting
from armcuda.calibration.calibrate import calibrate, made_for_looks
from armcuda.calibration.plot import plot_tables
from armcuda.calibration.survey import Survey
from armcuda.calibration.tables import Binning, outcome
from armcuda.cli import research_options as options
from armcuda.cli.options import add_machine_options, add_options
from armcuda.data.folders import printable
from armcuda.data.inputs import Inputs
from armcuda.evaluation.report import aligned
from armcuda.models.any_model import AnyModel
from armcuda.models.tables import OPERATORS, PATCHES
from armcuda.training.checkpoint import damage_in, is_checkpoint, kind_of, open_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=options.MODEL_HELP)
    parser.add_argument("data", type=Path, help=options.DATA_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .safetensors file")
    options.add_scale_option(parser)
    parser.add_argument("--bins", "-K", type=int, help="K (default: the model's, else 30)")
    parser.add_argument(
        "--operator",
        choices=OPERATORS,
        help="the edge score (default: the model's, else laplacian)",
    )
    parser.add_argument(
        "--patch", type=int, choices=PATCHES, help="a patch's side (default: the model's, else 32)"
    )
    options.add_damage_options(parser, "as the model was calibrated, or else trained")
    parser.add_argument(
        "--target",
        choices=("truth", "widest"),
        help="what counts as right (default: truth, but widest for a community or taught model)",
    )
    options.add_teacher_options(parser, "the model that taught it, to measure as training did")
    options.add_loss_option(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the damage (default: 0)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the tables and patches")
    add_machine_options(parser)
    add_options(parser, ["backend"], default=None)


def run(arguments: argparse.Namespace) -> int:
    machine = options.machine_from(arguments)
    model = open_trained(arguments.model, arguments.scale, machine.backend)
    tables = model.tables
    binning = Binning(tables.bins[2], tables.operator, tables.patch) if tables else Binning()
    binning = replace(binning, **options.given(arguments, vars(binning)))
    teacher = options.teacher_from(arguments, machine, model.training)
    if teacher and arguments.target:
        raise ValueError("--teacher makes the target: leave --target out")
    target = arguments.target or ("widest" if made_for_looks(model) and not teacher else "truth")
    damage = arguments.damage or damage_in(model.training.get("calibration", model.training))
    inputs = Inputs(damage, seed=arguments.seed, teacher=teacher)
    pictures = inputs.folder(arguments.data, model.scale)
    if is_checkpoint(arguments.output):
        raise ValueError(f"{arguments.output} is a training checkpoint: give -o another name")

    # A model file of ours may be calibrated in place, as it keeps its weights and its format.
    read = [arguments.teacher, None if kind_of(arguments.model) == "model" else arguments.model]
    with protecting([*pictures.files, *filter(None, read)]):
        options.prepare_output(arguments.output, (".safetensors",))
        if arguments.plot:
            options.prepare_output(arguments.plot, options.PLOT_SUFFIXES)
        model, surveyed = calibrate(
            model, pictures, inputs, binning, machine, target == "widest", arguments.loss
        )
        model.save(arguments.output)
        print(summary(model, surveyed, arguments.output))
        if arguments.plot:
            title = f"{model.architecture} x{model.scale} on {arguments.data.resolve().name}"
            plot_tables(arguments.plot, model, surveyed, title)
    return 0


def summary(model: AnyModel, surveyed: Survey, path: Path) -> str:
    tables = model.tables
    assert tables is not None
    rows = [["rule", "default eta", "cost", "PSNR", "cost at inf", "PSNR at inf"]]
    for rule, eta in tables.default_eta.items():
        figures = (*outcome(model, rule, eta, surveyed), *outcome(model, rule, math.inf, surveyed))
        rows.append([rule, f"{eta:g}", *(f"{figure:.3f}" for figure in figures)])
    patches = sum(each.samples.size for each in surveyed)
    return (
        f"wrote {printable(path)}: {tables.bins[2]} bins of {tables.operator} scores from "
        f"{tables.low:.1f} to {tables.high:.1f}, over {patches} "
        f"patches of {tables.patch} pixels, with {model.context} of context, against the "
        f"{model.training['calibration']['target']}\n{aligned(rows)}"
    )
