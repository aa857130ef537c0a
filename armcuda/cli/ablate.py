"""`armcuda ablate`."""

from __future__ import annotations

import argparse
import json
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from armcuda.atomic import protecting, written_atomically
from armcuda.cli import research_options as options
from armcuda.cli.options import add_machine_options
from armcuda.data.folders import PictureFolder, printable
from armcuda.data.inputs import Inputs
from armcuda.evaluation.ablations import presentation
from armcuda.evaluation.ablations.bench import Bench
from armcuda.evaluation.ablations.lab import SHORT, Lab
from armcuda.evaluation.ablations.rivals import ablate_rivals
from armcuda.evaluation.ablations.routing import ablate_routing
from armcuda.evaluation.ablations.training import ablate_training
from armcuda.models.catalogue import DEFAULT_MODEL
from armcuda.models.tables import OPERATORS
from armcuda.networks.backbones import BACKBONES
from armcuda.training.checkpoint import open_trained
from armcuda.training.crops import CropSource
from armcuda.training.processes import ranks_on, training_device

PARTS = ("routing", "training", "rivals")
_RECIPE_OPTIONS = {"steps": int, "rate": float, "batch": int, "patch": int}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="pictures to train on")
    parser.add_argument("--valid", type=Path, required=True, help="pictures to build tables from")
    parser.add_argument("--test", type=Path, required=True, help="pictures to report on")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="for the plots and JSON"
    )
    parser.add_argument(
        "--model",
        action="append",
        help=f"for the ablations that need no training; may be repeated (default: {DEFAULT_MODEL})",
    )
    options.add_scale_option(parser)
    parser.add_argument("--only", choices=PARTS, help="run one part (default: all three)")
    runs = parser.add_argument_group("the short training runs, with the paper's recipe")
    runs.add_argument("--backbone", choices=BACKBONES, default="plain")
    for name, kind in _RECIPE_OPTIONS.items():
        usual = getattr(SHORT, name)
        runs.add_argument(f"--{name}", type=kind, default=usual, help=f"default: {usual}")
    runs.add_argument("--seed", type=int, default=0)
    add_machine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    device = training_device(arguments.device)
    machine = options.machine_from(arguments)
    recipe = replace(SHORT, **{name: getattr(arguments, name) for name in _RECIPE_OPTIONS})
    sources, folder = arguments.model or [DEFAULT_MODEL], arguments.output
    models = [open_trained(sources[0], arguments.scale)]
    scale = models[0].scale
    models += [open_trained(source, scale) for source in sources[1:]]
    parts = [arguments.only] if arguments.only else PARTS
    inputs = Inputs(seed=arguments.seed)
    valid, test = (inputs.folder(path, scale) for path in (arguments.valid, arguments.test))
    pictures = PictureFolder(arguments.data, scale, recipe.patch, "train")
    with protecting([*pictures.files, *valid.files, *test.files, *sources]):
        options.prepare_output(folder / "results.json", (".json",))

        results: dict[str, Any] = {"scale": scale, "seed": inputs.seed, "routing": []}
        routed = zip(sources, models, strict=True) if "routing" in parts else ()
        for number, (source, model) in enumerate(routed, 1):
            bench = Bench.of(model, valid, test, OPERATORS, machine)
            routing, name = ablate_routing(bench), Path(source).name
            print(
                f"{printable(name)} x{scale}\n\n{presentation.routing_tables(routing)}\n",
                flush=True,
            )
            presentation.plot_routing(folder / f"routing-{number}.png", routing, bench, name)
            results["routing"].append({"model": name, **asdict(routing)})

        with ranks_on(device), closing(CropSource(pictures, recipe, inputs, folder)) as crops:
            lab = Lab(recipe, crops, valid, test, inputs.seed, device, machine)
            title = f"{arguments.backbone} x{scale}, {recipe.steps:,} steps a run"
            if "training" in parts:
                training = ablate_training(lab, arguments.backbone)
                print(f"{title}\n\n{presentation.training_tables(training)}\n", flush=True)
                presentation.plot_training(folder / "training.png", training)
                results["training"] = asdict(training)
            if "rivals" in parts:
                rivals = ablate_rivals(lab, arguments.backbone)
                print(f"The rivals of {title}\n\n{presentation.rival_tables(rivals)}")
                results["rivals"] = asdict(rivals)
        with written_atomically(folder / "results.json") as partial:
            partial.write_text(json.dumps(results), "utf-8")
    return 0
