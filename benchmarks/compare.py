"""Times armcuda beside torch, ONNX Runtime, OpenVINO and, on a GPU, cuDNN: in turns, in 8 bits."""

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
from harness import frames, runner, time_in_turns
from peers import best_peers

from armcuda import Upscaler
from armcuda.calibration.tables import distinct_etas, outcome
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model

LARGE, SMALL = (960, 540), (480, 270)
PEERS = ("torch", "ONNX Runtime", "OpenVINO")
WIDEST = {"fsrcnn": LARGE, "carn": SMALL, "plain": LARGE, "srresnet": SMALL}


def model_named(name: str, options: argparse.Namespace) -> Model:
    return open_model() if name == "plain" else harness.authors_model(name, options.checkpoints)


def print_row(work: str, ours: float, times: dict[str, float]) -> None:
    figures = " | ".join(f"{each:.0f}" for each in (ours, *(times[peer] for peer in PEERS)))
    print(f"| {work} | {figures} | {min(times[peer] for peer in PEERS) / ours:.2f}x |", flush=True)


def matching_eta(model: Model, rival: Model, options: argparse.Namespace) -> float:
    """The lowest eta at which the model has the PSNR of the rival's widest branch."""
    wanted = harness.widest_psnr(rival, options.photos)
    pictures = harness.surveyed(model, options.photos)
    etas = distinct_etas(model, "mse")
    return next(
        (eta for eta in etas if outcome(model, "mse", eta, pictures)[1] >= wanted), math.inf
    )


def compare_widest(name: str, options: argparse.Namespace) -> None:
    model, (width, height) = model_named(name, options), WIDEST[name]
    clips = frames(options.photos, width, height)
    ours = runner(Upscaler(model, threads=options.threads), clips[:1], branch=-1)
    runners = {"armcuda": ours, **best_peers(model, clips[0], ours(), options.threads)}
    eta = None
    if name == "fsrcnn" and model.tables and options.photos.is_dir():
        default = Upscaler(threads=options.threads)
        eta = matching_eta(default.model, model, options)
        runners["routed"] = runner(default, clips, eta=eta)
    times = time_in_turns(
        runners, options.rounds if WIDEST[name] == LARGE else options.rounds // 2 + 1
    )
    print_row(f"{name}, widest, {width}x{height}", times["armcuda"], times)
    if eta is not None:
        print_row(f"default model at that PSNR (eta {eta})", times["routed"] / len(clips), times)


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


def main() -> None:
    parts = [*WIDEST, "scaling", "dial", "gpu"]
    parser = harness.common_options(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    print(harness.describe_machine(options.threads), end="\n\n")
    print(f"| Milliseconds | armcuda | {' | '.join(PEERS)} | Lead |\n{'|---' * 6}|")
    for name in WIDEST:
        if name in options.only:
            compare_widest(name, options)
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
