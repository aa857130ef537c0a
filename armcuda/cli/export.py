"""`armcuda export`."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from armcuda.atomic import protecting
from armcuda.export import export_model
from armcuda.files.report import PrintedReport
from armcuda.networks.graph import SCALES
from armcuda.training.checkpoint import open_trained

UPSCAYL_DEFAULT_SCALE = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", help="a shipped name, a model file, a training checkpoint or a community model"
    )
    parser.add_argument("--scale", type=int, choices=SCALES, help="of a shipped model (default: 4)")
    parser.add_argument(
        "--branch", type=int, default=-1, help="0 interpolates; the default, -1, is the widest"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="NAME.glsl for mpv and FFmpeg, NAME.param (with NAME.bin) for ncnn and Upscayl, "
        "or NAME.onnx",
    )


def run(arguments: argparse.Namespace) -> int:
    model, report = open_trained(arguments.model, arguments.scale), PrintedReport()
    source, target = Path(arguments.model), arguments.output
    is_ncnn = source.suffix.lower() in (".param", ".bin")  # either name opens both files
    with protecting([source, *(source.with_suffix(end) for end in (".param", ".bin") if is_ncnn)]):
        written = export_model(model, arguments.branch, target)
    report.say(f"wrote {' and '.join(map(str, written))}")
    if target.suffix.lower() == ".param" and _scale_in_upscayl(target.stem) != model.scale:
        advice = f'Upscayl reads the scale from the name: for it, put "x{model.scale}" there'
        report.note(target, f"{advice}, and no other scale")
    return 0


def _scale_in_upscayl(name: str) -> int:
    named = re.findall(r"(?=x(\d)|(\d)x)", name)
    return min((int(after or before) for after, before in named), default=UPSCAYL_DEFAULT_SCALE)
