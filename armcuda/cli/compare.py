"""`armcuda compare`."""

from __future__ import annotations

import argparse
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from armcuda.atomic import protecting, refuse_input
from armcuda.cli.options import add_options
from armcuda.files.report import PrintedReport, explain, printable
from armcuda.files.settings import Settings
from armcuda.files.sheets import Column, write_sheet
from armcuda.images.size import Size
from armcuda.images.tiles import Rectangle
from armcuda.models.catalogue import model_files
from armcuda.models.defaults import DEFAULT_MODELS
from armcuda.page.named_models import SUITS
from armcuda.page.subjects import Subject, check_box, open_subjects

SHARED_OPTIONS = (
    "scale",
    "size",
    "eta",
    "budget",
    "branch",
    "start",
    "backend",
    "device",
    "threads",
)
SHEET_SUFFIXES = (".png", ".webp")  # without loss, so that the sheet adds nothing of its own
DEFAULT_CROP = Size(128, 96)
LARGEST_SHEET = 2**28  # pixels
NARROWEST_COLUMN = 150
SHEET_SHAPE = 2  # about this many times as wide as it is high


class Result(NamedTuple):
    label: list[str]
    crop: Image.Image
    size: Size  # of the whole picture's result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("picture", type=Path, metavar="PICTURE", help="a picture or a video")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .png or .webp file")
    models = "a name, a file or a folder of files; repeat it (default: those that are defaults)"
    add_options(parser, ["model"], action="append", help=models)
    strengths = "from 0 to 1; repeat it (default: 1)"
    add_options(parser, ["strength"], action="append", default=None, help=strengths)
    crop = f"in the input's pixels (default: {DEFAULT_CROP} in the middle)"
    parser.add_argument("--crop", metavar="WxH+X+Y", help=crop)
    add_options(parser, SHARED_OPTIONS)


def run(arguments: argparse.Namespace) -> int:
    report, output = PrintedReport(), arguments.output
    shared = Settings(**{name: getattr(arguments, name) for name in SHARED_OPTIONS})
    models = list(_expanded(arguments.model or dict.fromkeys(DEFAULT_MODELS.values())))
    tries = [
        shared.replace(model=model, strength=strength)
        for model in models
        for strength in (model != "nearest" and arguments.strength) or [1]
    ]
    if output.suffix.lower() not in SHEET_SUFFIXES:
        raise ValueError(f"{output} must end in {' or '.join(SHEET_SUFFIXES)}")
    with protecting([arguments.picture, *models]):
        refuse_input(output)
        try:
            subject = open_subjects(arguments.picture)(shared.start or 0)
            crop = _crop(arguments.crop, subject.size)
        except (ValueError, OSError) as error:
            raise ValueError(explain(arguments.picture, error)) from error
        results = []
        for settings in tries:
            try:
                # A copy, as settings keep their model in memory.
                results.append(_result(subject, settings.replace(), crop, len(tries) + 1))
                report.say(": ".join(results[-1].label))
            except Exception as error:  # one model must not stop the others
                is_named = str(error).startswith(settings.model)
                line = error if is_named else explain(Path(settings.model), error)
                print(f"armcuda: {printable(line)}", file=sys.stderr)
        if results:
            _write(output, subject, results, crop)
            report.say(f"{arguments.picture} {crop.size}+{crop.left}+{crop.top} -> {output}")
    return int(len(results) < len(tries))


def _expanded(models: Iterable[str]) -> Iterator[str]:
    for model in models:
        if model in SUITS or not Path(model).is_dir():
            yield model
        elif files := model_files(Path(model)):
            yield from map(str, files)
        else:
            raise ValueError(f"no model files in {model}")


def _crop(text: str | None, source: Size) -> Rectangle:
    if text is None:
        width, height = map(min, DEFAULT_CROP, source)
        left, top = (source.width - width) // 2, (source.height - height) // 2
    elif match := re.fullmatch(r"(\d+)[x\u00d7](\d+)\+(\d+)\+(\d+)", text.strip(), re.IGNORECASE):
        width, height, left, top = map(int, match.groups())
    else:
        raise ValueError(f"a crop is a size and a corner, such as 200x150+40+60, not {text!r}")
    crop = Rectangle(left, top, left + width, top + height)
    check_box(crop, source)
    return crop


def _box(crop: Rectangle, source: Size, result: Size, columns: int) -> Rectangle:
    """The crop in the result's pixels."""
    left, top = (at * new // old for at, new, old in zip(crop[:2], result, source, strict=True))
    ends = (-(-at * new // old) for at, new, old in zip(crop[2:], result, source, strict=True))
    box = Rectangle(left, top, *ends)
    if box.size.area * columns > LARGEST_SHEET:
        raise ValueError(f"a sheet has up to {LARGEST_SHEET:,} pixels: give a smaller crop")
    return box


def _result(subject: Subject, settings: Settings, crop: Rectangle, columns: int) -> Result:
    pipeline = subject.pipeline(settings.upscaler)
    box = _box(crop, subject.size, pipeline.sizing.result, columns)
    plan = subject.plan(pipeline, settings.dial)
    pipeline.region(subject.pixels, Rectangle(0, 0, 1, 1), settings.dial, plan)  # starts the engine
    start = time.perf_counter()
    pixels = pipeline.region(subject.pixels, box, settings.dial, plan)
    milliseconds = (time.perf_counter() - start) * 1000
    name = pipeline.describe().replace(settings.model, Path(settings.model).name)
    name += "" if settings.strength == 1 else f", strength {settings.strength:g}"
    crop_shown = Image.fromarray(subject.shown(pixels))
    return Result([name, f"{milliseconds:.1f} ms"], crop_shown, pipeline.sizing.result)


def _write(output: Path, subject: Subject, results: list[Result], crop: Rectangle) -> None:
    """The crops of models with a smaller scale are magnified to match, without smoothing."""
    size = max(result.size for result in results)
    box = _box(crop, subject.size, size, len(results) + 1)
    _ = subject.original  # converting the colours is not part of the time
    start = time.perf_counter()
    lanczos = Image.fromarray(subject.lanczos(size, box))
    columns = [Column(["Lanczos", f"{(time.perf_counter() - start) * 1000:.1f} ms"], [lanczos])]
    for label, image, _size in results:
        columns.append(Column(label, [image.resize(box.size, Image.Resampling.NEAREST)]))
    rows = max(round(math.sqrt(len(columns) * box.size.width / box.size.height / SHEET_SHAPE)), 1)
    write_sheet(output, columns, -(-len(columns) // rows), NARROWEST_COLUMN)
