"""`armcuda upscale`."""

from __future__ import annotations

import argparse
import warnings

from armcuda.cli.options import add_options
from armcuda.files.batch import Batch
from armcuda.files.ranks import Rank
from armcuda.files.report import PrintedReport
from armcuda.files.settings import Settings
from armcuda.files.streams import PIPE, upscale_piped
from armcuda.options import (
    FILE_OPTIONS,
    DialOptions,
    ResultOptions,
    RunOptions,
    VideoOptions,
    declared,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="IN", help="pictures, videos, folders, or - for a pipe"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="a file or a folder (default: beside the input)"
    )
    add_options(parser, ["model"], action="append")
    add_options(parser, ["scale", *declared(RunOptions)])
    dial = parser.add_argument_group("the dial (at most one)").add_mutually_exclusive_group()
    add_options(dial, declared(DialOptions))
    add_options(parser.add_argument_group("the result"), declared(ResultOptions))
    add_options(parser.add_argument_group("video"), declared(VideoOptions))


def run(arguments: argparse.Namespace) -> int:
    # Pillow warns of odd metadata in files that are fine, and without naming them.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    warnings.formatwarning = lambda message, *_, **__: f"armcuda: {message}\n"
    arguments.model, *others = arguments.model or [None]
    if others:
        raise ValueError("upscale takes one --model: `armcuda compare` shows several side by side")
    settings = Settings(**{name: getattr(arguments, name) for name in FILE_OPTIONS})
    if PIPE in (*arguments.inputs, arguments.output):
        upscale_piped(arguments.inputs, arguments.output, settings)
        return 0
    rank = Rank.from_environment()
    report = PrintedReport(bars=rank.index == 0)
    batch = Batch(arguments.inputs, arguments.output, settings, report, rank)
    batch.run()
    rank.finish(failed=bool(batch.failures))
    return 1 if batch.failures else 0
