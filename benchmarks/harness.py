"""What the CPU benchmarks share: the frame, the models, and timing in turns."""

import argparse
import platform
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image

from armcuda import Upscaler
from armcuda.calibration.machine import Machine
from armcuda.calibration.survey import Survey, survey
from armcuda.data.inputs import Inputs
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model
from armcuda.native import default_threads, instruction_set
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.supernet import Supernet

DATA = Path(__file__).resolve().parents[2] / "shared"
# The peers' idle threads spin for a while after a run, and would slow whoever comes next.
SETTLE_SECONDS = 0.1
STAND_INS = ("coffee", "astronaut", "chelsea", "rocket")

Key = TypeVar("Key")
Frame = NDArray[np.uint8]


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--checkpoints", type=Path, default=DATA / "arm-net", help="the ARM authors' .pth files"
    )
    parser.add_argument(
        "--photos", type=Path, default=DATA / "images/test/photos", help="a folder of photographs"
    )
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contestant")
    return parser


def frames(photos: Path, width: int, height: int) -> list[Frame]:
    """Each photograph at a quarter of its size, as PSNR is measured on, mirrored to fill a frame.

    Without the folder, four of scikit-image's at their own size.
    """
    pictures = [
        np.asarray(picture.resize((picture.width // 4, picture.height // 4), Image.BICUBIC))
        for picture in (Image.open(path).convert("RGB") for path in sorted(photos.glob("*.*")))
    ]
    if not pictures:
        print(f"(no photographs in {photos}, so four of scikit-image's stand in)")
        pictures = [getattr(skimage.data, name)() for name in STAND_INS]
    margins = ((0, height), (0, width), (0, 0))
    return [np.pad(picture, margins, "symmetric")[:height, :width].copy() for picture in pictures]


def authors_model(backbone: str, checkpoints: Path) -> Model:
    """Where the file is missing, the same network untrained, which takes the same time."""
    path = checkpoints / f"arm-{backbone}.pth"
    if path.exists():
        return open_model(path)
    print(f"({path.name} was not found, so {backbone} runs with random weights)")
    graph = backbone_graph(backbone, 4)
    return Model(
        graph, Supernet(graph).export_weights(), {"fsrcnn": 7, "carn": 8}.get(backbone, 32)
    )


def surveyed(model: Model, photos: Path) -> Survey:
    """Every branch's error on the photographs, from which the PSNR of any dial follows."""
    assert model.tables is not None
    inputs = Inputs()
    pictures = inputs.folder(photos, model.scale)
    return survey(model, pictures, inputs, model.patch, [model.tables.operator], Machine())


def widest_psnr(model: Model, photos: Path) -> float:
    branch = model.graph.branches - 1
    pictures = surveyed(model, photos)
    return statistics.mean(one.psnr(np.full(one.samples.shape, branch)) for one in pictures)


def runner(upscaler: Upscaler, clips: Sequence[Frame], **dial: float) -> Callable[[], Frame]:
    """Runs each of the frames into one buffer, as the peers reuse theirs."""
    out = upscaler(clips[0], **dial)
    return lambda: [upscaler(frame, out=out, **dial) for frame in clips][-1]


def time_in_turns(
    runners: Mapping[Key, Callable[[], object]], rounds: int, settle: float = SETTLE_SECONDS
) -> dict[Key, float]:
    """Median milliseconds. Taking turns gives everyone the same share of the machine's moods."""
    times: dict[Key, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(settle)
            start = time.perf_counter()
            run()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(taken) for name, taken in times.items()}


def processor() -> str:
    if platform.system() == "Darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    facts = dict(re.findall(r"^([^:\n]+): +(.*)$", subprocess.getoutput("LC_ALL=C lscpu"), re.M))
    return (
        f"{facts.get('Model name')} (family {facts.get('CPU family')}, model {facts.get('Model')})"
    )


def describe_machine(threads: int) -> str:
    return f"{processor()}, {instruction_set()}, {threads} threads"


def print_table(title: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    """As Markdown. Each column maps the names of rows to its cells."""
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in dict.fromkeys(name for column in columns.values() for name in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")
