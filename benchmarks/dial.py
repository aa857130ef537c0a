"""Plots PSNR against milliseconds along the clean models' dials, with the peers as points."""

import math
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import harness
from harness import runner, time_in_turns
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter
from peers import best_peers

from armcuda import Upscaler
from armcuda.calibration.tables import outcome
from armcuda.models.catalogue import shipped_models

ETAS = (0, 0.25, 0.6, 1.5, 4, 10, math.inf)
FOR_CLEAN_INPUT = ("espcn", "fsrcnn", "plain", "plain-large")


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("--scale", type=int, default=4)
    parser.add_argument("-o", "--output", type=Path, default=Path("dial.png"))
    parser.set_defaults(rounds=3)
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    clips = harness.frames(options.photos, 960, 540)
    psnrs, runners, counts = {}, {}, {}
    names = [name for name in FOR_CLEAN_INPUT if options.scale in shipped_models()[name]]
    for name in names:
        upscaler = Upscaler(name, options.scale, threads=options.threads)
        pictures = harness.surveyed(upscaler.model, options.photos)
        for eta in ETAS:
            psnrs[name, eta] = outcome(upscaler.model, upscaler.rule, eta, pictures)[1]
            runners[name, eta], counts[name, eta] = runner(upscaler, clips, eta=eta), len(clips)

    out = upscaler(clips[0], branch=0)
    points = {
        "OpenCV bicubic": partial(
            cv2.resize, clips[0], out.shape[1::-1], out, interpolation=cv2.INTER_CUBIC
        )
    }
    psnrs["OpenCV bicubic"] = psnrs[names[0], 0]
    rival = harness.authors_model("fsrcnn", options.checkpoints) if options.scale == 4 else None
    if rival and rival.tables:
        peers = best_peers(rival, clips[0], Upscaler(rival)(clips[0], branch=-1), options.threads)
        points |= peers
        psnrs |= dict.fromkeys(peers, harness.widest_psnr(rival, options.photos))
    totals = time_in_turns(runners | points, options.rounds)
    times = {key: total / counts.get(key, 1) for key, total in totals.items()}

    figure = Figure((7.6, 4.4), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", xlabel="milliseconds for a 960x540 frame", ylabel="RGB PSNR, dB"
    )
    for name in names:
        keys = [(name, eta) for eta in ETAS]
        axes.plot([times[key] for key in keys], [psnrs[key] for key in keys], ".-", label=name)
    for name, marker in zip(points, cycle("s^vDoP"), strict=False):
        label = name if name.startswith("OpenCV") else f"ARM's FSRCNN in {name}"
        axes.plot(times[name], psnrs[name], marker, color="black", fillstyle="none", label=label)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_title(f"x{options.scale}: {harness.describe_machine(options.threads)}", fontsize=9)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize=8)
    figure.savefig(options.output, dpi=100)
    for key, taken in times.items():
        print(f"{key}: {psnrs[key]:.2f} dB in {taken:.1f} ms")


if __name__ == "__main__":
    main()
