"""`armcuda export`."""

from __future__ import annotations

import argparse
from pathlib import Path

from armcuda.atomic import protecting
from armcuda.cli import research_options as options
from armcuda.data.folders import printable
from armcuda.export import export_onnx
from armcuda.training.checkpoint import open_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=options.MODEL_HELP)
    options.add_scale_option(parser)
    parser.add_argument(
        "--branch", type=int, default=-1, help="0 interpolates; the default, -1, is the widest"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .onnx file")


def run(arguments: argparse.Namespace) -> int:
    model = open_trained(arguments.model, arguments.scale)
    with protecting([arguments.model]):
        options.prepare_output(arguments.output, (".onnx",))
        export_onnx(model, arguments.branch, arguments.output)
    print(f"wrote {printable(arguments.output)}")
    return 0
