"""`armcuda train`."""

from __future__ import annotations

import argparse
import re
from dataclasses import replace
from pathlib import Path

from armcuda.cli import research_options as options
from armcuda.cli.calibrate import summary
from armcuda.cli.options import add_machine_options, add_options
from armcuda.data.folders import MODEL_FILE
from armcuda.data.inputs import Inputs
from armcuda.models.catalogue import DEFAULT_SCALE
from armcuda.models.tables import OPERATORS
from armcuda.networks.backbones import BACKBONES, backbone_graph
from armcuda.networks.graph import SCALES
from armcuda.training.pipeline import train_and_calibrate
from armcuda.training.processes import PRECISIONS, training_device
from armcuda.training.recipes import RECIPES, default_steps, recipe_for
from armcuda.training.run import RunSettings

_RECIPE_OPTIONS = {
    "steps": (int, "default: 10,000, or 1,000 for networks as heavy as carn"),
    "rate": (float, "the highest learning rate"),
    "batch": (int, "crops a step, in each process"),
    "patch": (int, "the side of an input crop"),
    "power": (float, "a width is drawn in proportion to its FLOPs to this power"),
    "contrast": (float, "how much larger the first layer's detail filters start and step"),
    "reuse": (int, "how many steps each crop serves"),
    "graphics": (float, "the share of crops that are drawn text, line art and interfaces"),
    "screentone": (float, "the share of crops that are drawn as a printed comic's dots and ink"),
    "smoothness": (float, "distil's penalty on steps in smooth areas, such as a JPEG's sky"),
    "mentor": (float, "the widest width's share in the target of the others"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def widths(text: str) -> list[int]:
        return [int(width) for width in re.split(r"[,\s]+", text.strip(", "))]

    parser.add_argument("data", type=Path, help=options.DATA_HELP)
    parser.add_argument(
        "--valid", type=Path, required=True, help="other pictures, to validate and calibrate on"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="a run there is resumed"
    )
    parser.add_argument(
        "--backbone",
        help=f"{', '.join(BACKBONES)}, or file.py:function (default: plain; restore if taught)",
    )
    parser.add_argument("--scale", type=int, choices=SCALES, help="default: 4, or the teacher's")
    parser.add_argument("--widths", type=widths, nargs="+", help="such as 8 16 32, or 8,16,32")
    recipe = parser.add_argument_group("recipe", "each option overrides the recipe's own value")
    recipe.add_argument(
        "--recipe",
        choices=RECIPES,
        help="default: distil if taught, paper for the published backbones, else fast",
    )
    for name, (kind, meaning) in _RECIPE_OPTIONS.items():
        recipe.add_argument(f"--{name}", type=kind, help=meaning)
    parser.add_argument("--seed", type=int, default=0)
    options.add_damage_options(parser, "none, or heavy if taught")
    options.add_teacher_options(parser, "a model whose results are the target")
    parser.add_argument(
        "--clips",
        type=Path,
        metavar="DIR",
        help="videos to learn from too, with --damage sequences",
    )
    parser.add_argument("--start-from", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument(
        "--precision", choices=PRECISIONS, help="default: fp32 on a CPU, mixed on a GPU"
    )
    parser.add_argument(
        "--save-every",
        type=int,
        metavar="STEPS",
        help="validate and save this often (default: a tenth of the run, from 50 to 1,000)",
    )
    tables = parser.add_argument_group("calibration, which follows the training")
    tables.add_argument("--operator", choices=OPERATORS, default="laplacian", help="the edge score")
    options.add_loss_option(tables)
    add_machine_options(parser)
    add_options(parser, ["backend"], default=None, help="what runs the teacher")


def run(arguments: argparse.Namespace) -> int:
    device = training_device(arguments.device)
    machine = replace(options.machine_from(arguments), device=str(device))
    teacher = options.teacher_from(arguments, machine)
    machine = replace(machine, backend=None)  # the student always runs on our own engine
    backbone = arguments.backbone or ("restore" if teacher else "plain")
    scale = arguments.scale or (teacher.upscaler.model.scale if teacher else DEFAULT_SCALE)
    widths = sorted(width for group in arguments.widths or () for width in group)
    try:
        graph = backbone_graph(backbone, scale, widths)
    except (TypeError, NameError, AttributeError, SyntaxError, ImportError) as error:
        raise ValueError(f"backbone {backbone} failed: {error!r}") from error
    recipe = recipe_for(backbone, arguments.recipe or ("distil" if teacher else None))
    recipe = replace(recipe, steps=default_steps(graph))
    recipe = replace(recipe, **options.given(arguments, _RECIPE_OPTIONS))
    damage = arguments.damage or ("heavy" if teacher else "none")
    inputs = Inputs(damage, seed=arguments.seed, teacher=teacher, grey=graph.channels == 1)
    settings = RunSettings(
        graph, recipe, inputs, arguments.precision, arguments.start_from, arguments.clips
    )

    finished = train_and_calibrate(
        settings,
        arguments.data,
        arguments.valid,
        arguments.output,
        machine,
        arguments.save_every,
        arguments.operator,
        arguments.loss,
    )
    if finished:
        print(summary(*finished, arguments.output / MODEL_FILE))
    return 0
