"""`armcuda upscale`."""

from __future__ import annotations

import argparse
import warnings

from armcuda.cli.options import add_machine_options, add_rule_option
from armcuda.engines.cpu import PRECISIONS
from armcuda.files.batch import Batch
from armcuda.files.formats import SUFFIXES
from armcuda.files.ranks import Rank
from armcuda.files.report import PrintedReport
from armcuda.files.settings import FIELDS, Settings
from armcuda.files.streams import PIPE, upscale_piped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="IN", help="pictures, videos, folders, or - for a pipe"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="a file or a folder (default: beside the input)"
    )
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--scale", type=float, help="any number from 1 up (default: 4)")
    size.add_argument("--size", help="fit the result inside 1920x1080, 1920x, x1080 or 1080p")
    parser.add_argument(
        "--model", help="a name or a file (default: by the input; `armcuda info` lists the names)"
    )
    parser.add_argument(
        "--strength", type=float, default=1.0, help="0 is interpolation, 1 the model (default: 1)"
    )
    parser.add_argument("--wrap", action="store_true", help="keep a texture tileable")
    dial = parser.add_argument_group("the dial (at most one)").add_mutually_exclusive_group()
    dial.add_argument("--eta", type=float, help="how many runs of the full network a dB is worth")
    dial.add_argument("--budget", type=float, help="the largest share of the full network's work")
    dial.add_argument("--branch", type=int, help="one branch: 0 interpolates, -1 is the widest")
    dial.add_argument("--deadline-ms", type=float, metavar="MS", help="the time for one frame")
    result = parser.add_argument_group("the result")
    result.add_argument("--format", help=f"{', '.join(SUFFIXES)} (default: the input's)")
    result.add_argument("--quality", type=int, help="1 to 100, for lossy formats (default: high)")
    result.add_argument("--dpi", type=float, help="a picture's resolution (default: the input's)")
    result.add_argument("--map", action="store_true", help="also write it tinted by branch")
    result.add_argument("--max-pixels", type=int)
    result.add_argument("--strip", action="store_true")
    result.add_argument("--salvage", action="store_true")
    video = parser.add_argument_group("video")
    video.add_argument(
        "--codec",
        help="h264, hevc, av1, vp9, prores, ffv1, or an encoder's name (default: by the format)",
    )
    video.add_argument("--crf", type=int, help="the encoder's own quality, in place of --quality")
    video.add_argument("--preset", help="the encoder's own preset")
    video.add_argument(
        "--fields", choices=FIELDS, default="auto", help="how the frames were made (default: auto)"
    )
    video.add_argument("--filter", metavar="GRAPH", help="FFmpeg filters to run before the network")
    video.add_argument("--start", metavar="TIME", help="where a preview starts: 90 or 1:30")
    video.add_argument("--duration", metavar="TIME", help="how long a preview is")
    video.add_argument(
        "--drop-tracks", action="store_true", help="leave out tracks that the format cannot hold"
    )
    add_rule_option(parser)
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="auto lets the CPU engine use integers (default: auto)",
    )
    add_machine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    # Pillow warns of odd metadata in files that are fine, and without naming them.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    warnings.formatwarning = lambda message, *_, **__: f"armcuda: {message}\n"
    settings = Settings.among(vars(arguments))
    if PIPE in (*arguments.inputs, arguments.output):
        upscale_piped(arguments.inputs, arguments.output, settings)
        return 0
    rank = Rank.from_environment()
    report = PrintedReport(bars=rank.index == 0)
    batch = Batch(arguments.inputs, arguments.output, settings, report, rank)
    batch.run()
    rank.finish(failed=bool(batch.failures))
    return 1 if batch.failures else 0
