"""`armcuda eval`."""

from __future__ import annotations

import argparse
from pathlib import Path

from armcuda.atomic import protecting
from armcuda.cli import research_options as options
from armcuda.cli.options import add_machine_options, add_rule_option
from armcuda.data.folders import PictureFolder, printable
from armcuda.data.inputs import Inputs
from armcuda.evaluation import report
from armcuda.evaluation.measurement import measure
from armcuda.evaluation.plots import plot_measurements
from armcuda.evaluation.protocols import PROTOCOLS, Protocol
from armcuda.evaluation.sheets import save_sheet, sheet_path
from armcuda.models.catalogue import DEFAULT_MODEL
from armcuda.routing.dial import Dial
from armcuda.training.checkpoint import open_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse names these functions when it refuses a value.
    def eta(text: str) -> Dial:
        return Dial() if text == "default" else Dial(eta=float(text))

    def budget(text: str) -> Dial:
        return Dial(budget=float(text))

    def branch(text: str) -> Dial:
        return Dial(branch=int(text))

    parser.add_argument("data", type=Path, help=options.DATA_HELP)
    parser.add_argument("--model", default=DEFAULT_MODEL, help=options.MODEL_HELP)
    options.add_scale_option(parser)
    dials = parser.add_argument_group("settings", "any number of each; with none, the default eta")
    for parse, metavar, meaning in (
        (eta, "E", "full-network runs that one dB is worth: 0 or more, inf, or default"),
        (budget, "B", "the largest share of the full network's work, 0 or more"),
        (branch, "J", "one branch everywhere: 0 interpolates and -1 is the widest"),
    ):
        flag = f"--{parse.__name__}"
        dials.add_argument(
            flag, type=parse, action="append", dest="dials", metavar=metavar, help=meaning
        )
    parser.add_argument(
        "--protocol",
        choices=PROTOCOLS,
        default="whole",
        help="whole pictures (the default), or the paper's overlapping patches",
    )
    damage = parser.add_mutually_exclusive_group()
    damage.add_argument("--jpeg", type=int, metavar="QUALITY", help="save the inputs as JPEG first")
    options.add_damage_options(damage, "none")
    options.add_teacher_options(parser, "measure against this model's results, as training does")
    parser.add_argument("--seed", type=int, default=0, help="of the damage (default: 0)")
    parser.add_argument("--each", action="store_true", help="list each picture's gain over bicubic")
    parser.add_argument("--json", action="store_true", help="print JSON and no table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw PSNR against cost and time")
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="write a sheet of crops for each picture"
    )
    add_rule_option(parser)
    add_machine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    machine = options.machine_from(arguments)
    model = open_trained(arguments.model, arguments.scale)
    protocol = PROTOCOLS[arguments.protocol](model, arguments.rule, machine)
    tables, rule = model.tables, protocol.upscaler.rule
    default = Dial(eta=tables.default_eta[rule]) if tables else report.WIDEST
    asked = [default if dial == Dial() else dial for dial in arguments.dials or [Dial()]]
    teacher = options.teacher_from(arguments, machine, model.training)
    inputs = Inputs(arguments.damage or "none", arguments.jpeg, arguments.seed, teacher)
    pictures = inputs.folder(arguments.data, model.scale, protocol.smallest_input)
    with protecting([*pictures.files, *filter(None, (arguments.model, arguments.teacher))]):
        if arguments.plot:
            options.prepare_output(arguments.plot, options.PLOT_SUFFIXES)
        if arguments.save:
            options.prepare_output(sheet_path(arguments.save, "any"), (".png",))
        _report(arguments, protocol, pictures, inputs, asked)
        if arguments.save:
            narrower = [Dial(branch=branch) for branch in range(1, model.graph.branches - 1)]
            shown = asked if arguments.dials else [*narrower, report.WIDEST, *asked]
            for example in pictures.with_progress("drawing"):
                save_sheet(arguments.save, example, protocol, inputs, shown)
    return 0


def _report(
    arguments: argparse.Namespace,
    protocol: Protocol,
    pictures: PictureFolder,
    inputs: Inputs,
    asked: list[Dial],
) -> None:
    dials, rule, scale = asked, protocol.upscaler.rule, protocol.upscaler.model.scale
    if arguments.plot or not arguments.json:
        dials = [report.BICUBIC, *(dial for dial in asked if dial != report.WIDEST), report.WIDEST]
    measured = measure(protocol, pictures.with_progress("evaluating"), inputs, dials)
    first, *others = rows = list(measured.values())
    title = f"{Path(arguments.model).name} x{scale} on {arguments.data.resolve().name}"
    if arguments.json:
        print(report.as_json([measured[dial] for dial in asked], rule))
    else:
        print(
            printable(
                f"{title}: {len(first.images)} pictures, {inputs.describe(pictures)}, "
                f"rule {rule}, protocol {arguments.protocol}"
            )
        )
        print(report.summary_table(rows))
        if arguments.each:
            print(f"\n{report.gain_table(first, others)}")
    if arguments.plot:
        plot_measurements(arguments.plot, rows, title)
