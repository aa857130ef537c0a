"""Times armcuda beside torch, ONNX Runtime, ncnn, OpenVINO and, on a GPU, cuDNN: in turns.

Each contestant goes from bytes to bytes. Beside its time is its PSNR against the same network in
fp32. For one row in seconds: `--only compact --peers openvino --rounds 3`.
"""

import argparse
import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import harness
import numpy as np
import torch
from community import community_model
from harness import Frame, frames, runner, time_in_turns
from peers import LAYOUTS, PEERS, USUAL_PEERS, best_peers, openvino_precision

from armcuda import Upscaler
from armcuda.calibration.tables import distinct_etas, outcome
from armcuda.data.metrics import psnr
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
    """Prints a row for each of our models and dials, against the peers on the rival's widest."""

    def exact(model: Model, dial: dict[str, float]) -> Frame:
        return Upscaler(model, threads=options.threads, precision="fp32")(clips[-1], **dial)

    names, expected = [PEER_OPTIONS[each] for each in options.peers], exact(rival, {"branch": -1})
    peers = best_peers(rival, clips[-1], expected, options.threads, names, options.layouts)
    errors = {name: psnr(run(), expected) for name, run in peers.items()}
    ours = {}
    for work, (model, dial) in entries.items():
        upscaler = Upscaler(model, threads=options.threads, precision=options.precision)
        ours[work] = runner(upscaler, clips, **dial)
        errors[work] = psnr(ours[work](), expected if model is rival else exact(model, dial))
    times = time_in_turns(ours | peers, options.rounds)
    in_fp32 = [n for n in names if "bf16" not in n and n != "OpenVINO"]
    for work in entries:
        times[work] /= len(clips)
        cells = [f"{times[name]:.1f} ({errors[name]:.0f} dB)" for name in (work, *names)]
        leads = [
            f"{min(times[name] for name in group) / times[work]:.2f}x" if group else ""
            for group in (names, in_fp32)
        ]
        size = "x".join(map(str, clips[0].shape[1::-1]))
        print(f"| {work}, {size} | {' | '.join(cells + leads)} |", flush=True)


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
    for name in ("plain", "fsrcnn"):
        upscaler = Upscaler(model_named(name, options), threads=options.threads)
        if upscaler.model.tables is None:
            continue
        dials = [{"branch": -1}, {}, *({"budget": each} for each in (0.3, 0.6, 0.8, 0.9, 0.97))]
        dials += [{"eta": eta} for eta in (1, 4, 16, math.inf)]
        runners = {str(dial): runner(upscaler, clips, **dial) for dial in dials}
        times = time_in_turns(runners, options.rounds // 2 + 1, settle=0)
        widest = times.pop(str(dials[0]))
        print(f"| {name}: defaults over widest | {times['{}'] / widest:.2f} |")
        print(f"| {name}: budget 0.3 over widest | {times[str(dials[2])] / widest:.2f} |")
        print(f"| {name}: slowest dial over widest | {max(times.values()) / widest:.2f} |")


def check_scaling(options: argparse.Namespace) -> None:
    cv2.setNumThreads(options.threads)
    upscaler, frame = Upscaler(threads=options.threads), frames(options.photos, *LARGE)[0]
    tenfold, out = np.tile(frame, (5, 2, 1)), upscaler(frame)
    quick = {
        "branch 0": partial(upscaler, frame, branch=0, out=out),
        "OpenCV": partial(cv2.resize, frame, out.shape[1::-1], out, interpolation=cv2.INTER_CUBIC),
    }
    plans = {
        "plan by eta": partial(upscaler.plan, frame),
        "plan by budget": partial(upscaler.plan, frame, budget=0.4),
    }
    # Apart, as OpenCV's threads are still spinning when a millisecond's job is over.
    for group in (quick, plans):
        busy = {name: time_in_turns({name: run}, 45, settle=0)[name] for name, run in group.items()}
        for name, rested in time_in_turns(group, 5 * options.rounds, settle=0.01).items():
            print(f"| {name}, ms: in a loop; after a pause | {busy[name]:.2f}; {rested:.2f} |")
    slow = {
        "one": runner(Upscaler(threads=1), [frame], branch=-1),
        "all": runner(upscaler, [frame], branch=-1),
        "tenfold": runner(upscaler, [tenfold], branch=-1),
    }
    times = time_in_turns(slow, options.rounds, settle=0)
    print(f"| speed of {options.threads} threads over one | {times['one'] / times['all']:.2f} |")
    print(f"| time a pixel at ten times the pixels | {times['tenfold'] / times['all'] / 10:.2f} |")


def parse_options(parts: list[str]) -> argparse.Namespace:
    parser = harness.common_options(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts)
    usual = [option for option, name in PEER_OPTIONS.items() if name in USUAL_PEERS]
    add("--peers", nargs="*", choices=PEER_OPTIONS, default=usual)
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="that the peers try")
    add("--precision", choices=("auto", "fp32"), default="auto", help="armcuda's")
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
        names = [PEER_OPTIONS[each] for each in options.peers]
        names = [f"{n} default ({openvino_precision()})" if n == "OpenVINO" else n for n in names]
        columns = ["Milliseconds (PSNR against fp32)", "armcuda", *names, "Lead", "Lead over fp32"]
        print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for run in chosen:
            run(options)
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
