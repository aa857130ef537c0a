"""Times armcuda beside torch, ONNX Runtime, ncnn, OpenVINO and, on a GPU, cuDNN: in turns.

Each contestant goes from bytes to bytes. A second table has its PSNR against the same network in
fp32. For one row in seconds: `--only compact --peers openvino --rounds 3`.
"""

import argparse
import math
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import harness
import numpy as np
import torch
from community import community_model
from harness import Frame, frames, runner, time_in_turns
from peers import INT8_PEER, LAYOUTS, PEERS, USUAL_PEERS, best_peers, openvino_precision

from armcuda import Upscaler
from armcuda.calibration.tables import distinct_etas, outcome
from armcuda.data.metrics import psnr
from armcuda.engines.placement import PRECISIONS
from armcuda.images.size import Size
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model

LARGE, SMALL, TINY = (960, 540), (480, 270), (240, 135)
# Races in which everybody runs the same network.
SAME_NETWORK = {
    "compact": ("Compact 64x16", SMALL),
    "span": ("SPAN 48", SMALL),
    "esrgan": ("realesrgan-x4plus", TINY),
    "fsrcnn": ("The authors' FSRCNN, widest", LARGE),
    "carn": ("The authors' CARN, widest", SMALL),
    "srresnet": ("The authors' SRResNet, widest", SMALL),
    "plain": ("`plain`, widest", LARGE),
}
Table = dict[str, dict[str, str]]  # by column and row
TIMES: Table = defaultdict(dict)
PSNRS: Table = defaultdict(dict)
PEER_OPTIONS = {name.lower().replace("onnx ", "onnx").replace(" ", "-"): name for name in PEERS}


def model_named(name: str, options: argparse.Namespace) -> Model:
    if name in ("compact", "span", "esrgan"):
        return community_model(name, *options.models)
    return open_model() if name == "plain" else harness.authors_model(name, options.checkpoints)


def race(
    rival: Model,
    clips: list[Frame],
    entries: dict[str, tuple[Model, dict[str, float]]],
    options: argparse.Namespace,
) -> None:
    """Adds a row for each of our models and dials, against the peers on the rival's widest."""

    def exact(model: Model, dial: dict[str, float]) -> Frame:
        return Upscaler(model, threads=options.threads, precision="fp32")(clips[-1], **dial)

    names, expected = [PEER_OPTIONS[each] for each in options.peers], exact(rival, {"branch": -1})
    if "OpenVINO" in names and any(model.ranges for model, _ in entries.values()):
        names.append(INT8_PEER)
    peers = best_peers(rival, clips[-1], expected, options.threads, names, options.layouts)
    errors = {name: psnr(run(), expected) for name, run in peers.items()}
    ours = {}
    for work, (model, dial) in entries.items():
        upscaler = Upscaler(model, threads=options.threads, precision=options.precision)
        ours[work] = runner(upscaler, clips, **dial)
        errors[work] = psnr(ours[work](), expected if model is rival else exact(model, dial))
    times = time_in_turns(ours | peers, options.rounds)
    for work in entries:
        row, taken = f"{work}, {Size.of_shape(clips[0].shape)}", times[work] / len(clips)
        TIMES["armcuda"][row], PSNRS["armcuda"][row] = f"{taken:.1f}", f"{errors[work]:.0f}"
        for name in names:
            TIMES[name][row], PSNRS[name][row] = f"{times[name]:.0f}", f"{errors[name]:.0f}"
        if defaults := [times[name] for name in names if name != INT8_PEER]:
            TIMES["Lead"][row] = f"{min(defaults) / taken:.1f}x"


def race_same_network(name: str, options: argparse.Namespace) -> None:
    model, (work, size) = model_named(name, options), SAME_NETWORK[name]
    race(model, frames(options.photos, *size)[:1], {work: (model, {"branch": -1})}, options)


def race_defaults(options: argparse.Namespace) -> None:
    """A dial's time depends on the picture, so ours is the mean over all the photographs."""
    model, rival = open_model(), model_named("fsrcnn", options)
    entries = {"`plain` at its defaults, against that FSRCNN": (model, {})}
    if rival.tables and options.photos.is_dir():
        eta = options.eta or matching_eta(model, rival, options)
        entries[f"`plain` at that FSRCNN's PSNR (eta {eta:g})"] = (model, {"eta": eta})
    race(rival, frames(options.photos, *LARGE), entries, options)


def race_teacher(options: argparse.Namespace) -> None:
    entries = {"`restore` at its defaults, against its teacher": (open_model("restore"), {})}
    race(
        community_model("teacher", *options.models),
        frames(options.photos, *SMALL),
        entries,
        options,
    )


def matching_eta(model: Model, rival: Model, options: argparse.Namespace) -> float:
    """The lowest eta at which the model has the PSNR of the rival's widest branch."""
    wanted = harness.widest_psnr(rival, options.photos)
    pictures = harness.surveyed(model, options.photos)
    etas = distinct_etas(model, "mse")
    return next(
        (eta for eta in etas if outcome(model, "mse", eta, pictures)[1] >= wanted), math.inf
    )


def check_dial(options: argparse.Namespace) -> None:
    clips = frames(options.photos, *LARGE)
    upscaler, exact = (Upscaler(threads=options.threads, precision=each) for each in PRECISIONS)
    dials = {"The default": {}, "The narrowest width": {"branch": 1}}
    dials |= {f"`budget={each}`": {"budget": each} for each in (0.1, 0.3, 0.6, 0.9)}
    runners = {name: runner(upscaler, clips, **dial) for name, dial in dials.items()}
    runners |= {
        "widest": runner(upscaler, clips, branch=-1),
        "fp32": runner(exact, clips, branch=1),
    }
    times = time_in_turns(runners, options.rounds, settle=0)
    for name in dials:
        print(f"| {name}, time over the widest's | {times[name] / times['widest']:.2f} |")
    gain = times["fp32"] / times["The narrowest width"]
    print(f"| The narrowest width, speed over itself in fp32 | {gain:.1f} |")


def check_scaling(options: argparse.Namespace) -> None:
    cv2.setNumThreads(options.threads)
    upscaler, frame = Upscaler(threads=options.threads), frames(options.photos, *LARGE)[0]
    tenfold, out = np.tile(frame, (5, 2, 1)), upscaler(frame)
    quick = {
        "Branch 0": partial(upscaler, frame, branch=0, out=out),
        "OpenCV's bicubic": partial(
            cv2.resize, frame, out.shape[1::-1], out, interpolation=cv2.INTER_CUBIC
        ),
    }
    quick["`plan` by `budget`"] = partial(upscaler.plan, frame, budget=0.4)
    for name, run in quick.items():  # apart, as OpenCV's threads spin on after so short a job
        print(f"| {name}, ms | {time_in_turns({name: run}, 45, settle=0)[name]:.2f} |")
    slow = {
        "one": runner(Upscaler(threads=1), [frame], branch=-1),
        "all": runner(upscaler, [frame], branch=-1),
        "tenfold": runner(upscaler, [tenfold], branch=-1),
    }
    times = time_in_turns(slow, options.rounds, settle=0)
    print(f"| Speed of {options.threads} threads over one | {times['one'] / times['all']:.2f} |")
    print(f"| Time a pixel at ten times the pixels | {times['tenfold'] / times['all'] / 10:.2f} |")


def parse_options(parts: list[str]) -> argparse.Namespace:
    parser = harness.common_options(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts)
    usual = [option for option, name in PEER_OPTIONS.items() if name in USUAL_PEERS]
    add("--peers", nargs="*", choices=PEER_OPTIONS, default=usual)
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="that the peers try")
    add("--precision", choices=PRECISIONS, default="auto", help="armcuda's")
    add("--eta", type=float, help="the one with FSRCNN's PSNR, which takes a while to find")
    add(
        "--models",
        type=Path,
        nargs="+",
        default=[harness.DATA / "models"],
        help="folders of community models in ncnn's files",
    )
    return parser.parse_args()


def main() -> None:
    races = {name: partial(race_same_network, name) for name in SAME_NETWORK}
    races |= {"defaults": race_defaults, "restore": race_teacher}
    options = parse_options([*races, "scaling", "dial", "gpu"])
    print(harness.describe_machine(options.threads), end="\n\n")
    if chosen := [races[name] for name in options.only if name in races]:
        for run in chosen:
            run(options)
        print(f"OpenVINO's default is {openvino_precision()}.")
        harness.print_table("Milliseconds", TIMES)
        harness.print_table("PSNR against fp32, dB", PSNRS)
    if {"scaling", "dial"} & {*options.only}:
        print("\n| At 960x540 | |\n|---|---|")
    if "scaling" in options.only:
        check_scaling(options)
    if "dial" in options.only:
        check_dial(options)
    if "gpu" in options.only and torch.cuda.is_available():
        print(flush=True)
        data = [f"--checkpoints={options.checkpoints}", f"--photos={options.photos}"]
        subprocess.run(
            [sys.executable, Path(__file__).with_name("gpu_timing.py"), *data], check=True
        )


if __name__ == "__main__":
    main()
