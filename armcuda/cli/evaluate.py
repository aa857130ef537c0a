"""`armcuda eval`."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any

from armcuda.atomic import protecting
from armcuda.calibration.machine import Machine
from armcuda.cli import research_options as options
from armcuda.cli.options import add_machine_options, add_options, add_rule_option
from armcuda.data.folders import printable
from armcuda.data.inputs import Inputs
from armcuda.evaluation import report
from armcuda.evaluation.measurement import Distance, measure
from armcuda.evaluation.plots import plot_measurements
from armcuda.evaluation.protocols import PROTOCOLS
from armcuda.evaluation.sheets import save_sheet, sheet_path
from armcuda.extras import require_extra
from armcuda.models.catalogue import DEFAULT_MODEL
from armcuda.routing.dial import Dial
from armcuda.training.checkpoint import open_trained
from armcuda.training.processes import training_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse names these functions when it refuses a value.
    def eta(text: str) -> Dial:
        return Dial() if text == "default" else Dial(eta=float(text))

    def budget(text: str) -> Dial:
        return Dial(budget=float(text))

    def branch(text: str) -> Dial:
        return Dial(branch=int(text))

    parser.add_argument("data", type=Path, help=options.DATA_HELP)
    parser.add_argument("--model", action="append", help=f"{options.MODEL_HELP}; may be repeated")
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
    parser.add_argument("--lpips", action="store_true", help="also measure LPIPS, with VGG-16")
    parser.add_argument("--each", action="store_true", help="list each picture's gain over bicubic")
    parser.add_argument("--json", action="store_true", help="print JSON and no table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw PSNR against cost and time")
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="write a sheet of crops for each picture"
    )
    add_rule_option(parser)
    add_machine_options(parser)
    add_options(parser, ["backend"], default=None)


def run(arguments: argparse.Namespace) -> int:
    machine, sources = options.machine_from(arguments), arguments.model or [DEFAULT_MODEL]
    lpips, smallest_result = None, 0
    if arguments.lpips:
        require_extra("lpips", "--lpips")
        from armcuda.evaluation.lpips import SMALLEST_SIDE, Lpips

        lpips, smallest_result = Lpips(training_device(arguments.device)), SMALLEST_SIDE
    # All are opened first, so that a bad one is named before any work is done.
    evaluations = [
        _Evaluation(arguments, source, f"-{number}" * (len(sources) > 1), machine, smallest_result)
        for number, source in enumerate(sources, 1)
    ]
    files = [path for each in evaluations for path in each.pictures.files]
    with protecting([*files, *sources, *filter(None, [arguments.teacher])]):
        for each in evaluations:
            each.prepare_outputs()
        objects = [row for each in evaluations for row in each.run(lpips)]
    if arguments.json:
        print(json.dumps(objects, indent=2, allow_nan=False))
    return 0


class _Evaluation:
    """One model's. `number` ends the names of its plot and its folder of sheets."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        source: str,
        number: str,
        machine: Machine,
        smallest_result: int,
    ) -> None:
        self._arguments, self._source, self._number = arguments, source, number
        self._model = model = open_trained(source, arguments.scale, machine.backend)
        self._protocol = PROTOCOLS[arguments.protocol](model, arguments.rule, machine)
        self._rule = self._protocol.upscaler.rule
        default = Dial(eta=model.tables.default_eta[self._rule]) if model.tables else report.WIDEST
        self._asked = [default if dial == Dial() else dial for dial in arguments.dials or [Dial()]]
        teacher = options.teacher_from(arguments, machine, model.training)
        self._inputs = Inputs(arguments.damage or "none", arguments.jpeg, arguments.seed, teacher)
        # One input pixel is shaved from each border.
        smallest = max(self._protocol.smallest_input, math.ceil(smallest_result / model.scale) + 2)
        self.pictures = self._inputs.folder(arguments.data, model.scale, smallest)
        self._plot, self._sheets = arguments.plot, arguments.save
        if number:
            self._plot = self._plot and self._plot.with_stem(self._plot.stem + number)
            self._sheets = self._sheets and self._sheets / f"model{number}"

    def prepare_outputs(self) -> None:
        if self._plot:
            options.prepare_output(self._plot, options.PLOT_SUFFIXES)
        if self._sheets:
            options.prepare_output(sheet_path(self._sheets, "any"), (".png",))

    def run(self, lpips: Distance | None) -> list[dict[str, Any]]:
        """Prints and saves what was asked for, and returns the objects for JSON."""
        arguments, asked, inputs = self._arguments, self._asked, self._inputs
        dials = asked
        if self._plot or not arguments.json:
            dials = [report.BICUBIC, *(d for d in asked if d != report.WIDEST), report.WIDEST]
        examples = self.pictures.with_progress("evaluating")
        measured = measure(self._protocol, examples, inputs, dials, lpips)
        first, *others = rows = list(measured.values())
        title = f"{Path(self._source).name} x{self._model.scale} on {arguments.data.resolve().name}"
        if not arguments.json:
            heading = (
                f"{title}: {len(first.images)} pictures, {inputs.describe(self.pictures)}, "
                f"rule {self._rule}, protocol {arguments.protocol}"
            )
            gains = f"\n\n{report.gain_table(first, others)}" if arguments.each else ""
            gap = "\n" if self._number else ""
            print(f"{printable(heading)}\n{report.summary_table(rows)}{gains}{gap}", flush=True)
        if self._plot:
            plot_measurements(self._plot, rows, title)
        if self._sheets:
            narrower = [Dial(branch=branch) for branch in range(1, self._model.branches - 1)]
            shown = asked if arguments.dials else [*narrower, report.WIDEST, *asked]
            for example in self.pictures.with_progress("drawing"):
                save_sheet(self._sheets, example, self._protocol, inputs, shown)
        return report.as_objects([measured[dial] for dial in asked], self._source, self._rule)
