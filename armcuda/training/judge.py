"""Trains the network of `armcuda.judge`. Run it as `python -m armcuda.training.judge`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from tqdm import trange

from armcuda.data.damage import Codec, Damage
from armcuda.data.folders import PictureFolder
from armcuda.data.graphics import draw_cartoon, draw_interface, draw_screentone
from armcuda.data.metrics import detail
from armcuda.data.reduction import Levels, resize, to_grey
from armcuda.data.sequences import read_clips
from armcuda.judge import NEUTRAL, Verdict, sample_strip
from armcuda.models.model import Model, full_context
from armcuda.networks.builder import Builder, build_graph
from armcuda.networks.supernet import Supernet
from armcuda.training.crops import augment
from armcuda.training.recipes import REFINE
from armcuda.training.soap import Soap

WIDTH, DEPTH = 32, 4
DETAIL_GAIN = 16  # a codec's traces are a few levels deep
VOTE_GAIN = 24  # from the mean vote to a logit
BATCH, STRIP_SAMPLES, RATE = 16, 4, 0.004
SIDES = (80, 160)  # of an example, before it is sampled
DRAWN_SIDE = 80
SMALLEST_ZOOM, LARGEST_ZOOM = 0.22, 2.0
DAMAGED_SHARE, GREY_SHARE, ENLARGED_SHARE, RECOLOURED_SHARE = 0.55, 0.1, 0.2, 0.3
DRAWING_AREA_POWER = 1.6

# Each kind of example: its share, and whether it counts as drawn.
KINDS = {
    "photos": (0.35, False),
    "clips": (0.05, False),
    "screens": (0.08, False),
    "interface": (0.06, False),
    "drawings": (0.4, True),
    "cartoon": (0.02, True),
    "screentone": (0.04, True),
}
DRAWINGS = {"interface": draw_interface, "cartoon": draw_cartoon, "screentone": draw_screentone}

_CODED = Damage(
    clean=0,
    earlier_size=0.25,
    blur=0.1,
    sharpening=0.1,
    noise=0.1,
    noise_levels=(1, 12),
    codecs={
        "jpeg": Codec(0.62, (90, 30)),
        "webp": Codec(0.08, (85, 40)),
        "h264": Codec(0.25, (22, 38)),
        "mpeg2video": Codec(0.05, (3, 10)),
    },
)
_NOISY = Damage(clean=0, blur=0.3, noise=1, noise_levels=(4, 24), coarse_noise=0.5)
_RESIZED = Damage(clean=0, earlier_size=1, earlier_jpeg=1, codecs={"jpeg": Codec(0, (80, 30))})
# Only damage that shows: a slight blur or a trace of noise leaves a picture clean.
VISIBLE_DAMAGES = (*[_CODED] * 6, _NOISY, _NOISY, _RESIZED, replace(_NOISY, halftone=0.7))

Sources = Mapping[str, Sequence[Levels]]


def backbone(net: Builder, width: int, scale: int) -> None:
    """Works at half size, to see further. On a flat colour its vote is exactly neutral."""
    net.padding = "edge"
    folded = net.pad(net.unshuffle(net.image, 2), "edge")
    x = net.conv(folded, width, 3, "leaky", zero_mean=True, centred=True) * DETAIL_GAIN
    for _ in range(DEPTH):
        x = net.conv(x, width, 3, "leaky", centred=True)
    net.conv(x, 3, 1, "sigmoid", upscale=2, bias=False)


def make_example(sources: Sources, rng: np.random.Generator) -> tuple[Levels, Verdict]:
    kind = str(rng.choice(list(KINDS), p=[share for share, _ in KINDS.values()]))
    damaged = kind == "clips" or rng.random() < DAMAGED_SHARE
    if kind in DRAWINGS:
        picture = DRAWINGS[kind](DRAWN_SIDE, 1, rng)
    else:
        zoom = min(math.exp(rng.uniform(math.log(SMALLEST_ZOOM), 0.5)), 1)
        if kind == "screens":
            zoom = rng.choice((1, 1, 0.5, max(zoom, 0.4)))
        elif damaged and rng.random() < ENLARGED_SHARE:  # as soft as a film
            zoom = rng.uniform(1, LARGEST_ZOOM)
        pictures, odds = sources[kind], np.ones(len(sources[kind]))
        if kind == "drawings":  # by area, or a few pages of comics drown in clip art
            odds = np.array([picture.size for picture in pictures]) ** DRAWING_AREA_POWER
        source = pictures[rng.choice(len(pictures), p=odds / odds.sum())]
        picture = _window(source, zoom, rng, 5 if kind == "screens" else 3)
    colours = rng.permutation(3) if rng.random() < RECOLOURED_SHARE else None
    if kind in ("screens", "interface"):  # their text stays level, on light or on dark
        picture = augment(255 - picture if rng.integers(2) else picture, 0, colours)
    else:
        picture = augment(picture, int(rng.integers(8)), colours)
    if rng.random() < GREY_SHARE:
        picture = to_grey(picture)
    if damaged:
        damage = VISIBLE_DAMAGES[rng.integers(len(VISIBLE_DAMAGES))]
        picture, _ = (_CODED if kind == "clips" else damage).apply(picture, 1, rng)
    return sample_strip(picture, STRIP_SAMPLES), Verdict(damaged, KINDS[kind][1])


def train_judge(sources: Sources, examples: int, steps: int, bf16: bool = False) -> Model:
    rng = np.random.default_rng(0)
    made = [make_example(sources, rng) for _ in trange(examples, desc="examples", disable=None)]
    graph = build_graph(backbone, (WIDTH,), 1, "judge")
    network = Supernet(graph)
    optimizer, schedule = Soap(network.named_weights(), RATE), replace(REFINE, steps=steps)
    for step in trange(steps, desc="training", disable=None):
        strips, verdicts = zip(*(made[i] for i in rng.integers(examples, size=BATCH)), strict=True)
        images = torch.from_numpy(np.stack(strips)).permute(0, 3, 1, 2) / 255
        with torch.autocast("cpu", torch.bfloat16, bf16):
            votes = network(images.flip([2, 3][: step % 3]))
        logits = (votes[:, :2].mean((2, 3)) - NEUTRAL) * VOTE_GAIN
        network.zero_grad()
        loss = F.binary_cross_entropy_with_logits(logits, torch.tensor(verdicts).float())
        torch.autograd.backward(loss)
        optimizer.step(network.prefixes(1), schedule.rate_share(step))
    record = {"examples": examples, "steps_done": steps}
    return Model(graph, network.export_weights(), full_context(graph), None, record)


def _window(source: Levels, zoom: float, rng: np.random.Generator, tries: int) -> Levels:
    """The most detailed of a few random squares, resized by `zoom`."""
    side = min(int(rng.integers(*SIDES) / zoom), *source.shape[:2])
    corners = rng.integers(np.array(source.shape[:2]) - side, size=(tries, 2), endpoint=True)
    square = max((source[y : y + side, x : x + side] for y, x in corners), key=detail)
    kind = rng.choice((Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS))
    kind = Image.Resampling(kind) if zoom < 1 else Image.Resampling.BICUBIC
    return resize(square, math.ceil(side * zoom), math.ceil(side * zoom), kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "drawings", "screens"):
        parser.add_argument(f"--{name}", type=Path, required=True, help="a folder of clean ones")
    parser.add_argument("--clips", type=Path, required=True, help="a folder of live action")
    parser.add_argument("--examples", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--bf16", action="store_true", help="faster, with bf16 instructions")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    sources = {
        name: [example.truth for example in PictureFolder(getattr(options, name), 1)]
        for name in ("photos", "drawings", "screens")
    }
    sources["clips"] = [shot[0] for shot in read_clips(options.clips, 1)]
    train_judge(sources, options.examples, options.steps, options.bf16).save(options.output)


if __name__ == "__main__":
    main()
