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
from PIL import Image, ImageEnhance
from tqdm import trange

from armcuda.data.damage import Codec, Damage
from armcuda.data.folders import PictureFolder
from armcuda.data.graphics import draw_cartoon, draw_interface, draw_screentone
from armcuda.data.metrics import detail
from armcuda.data.reduction import Levels, from_pillow, resize, to_grey, to_pillow
from armcuda.data.sequences import read_clips
from armcuda.judge import BLOCK, NEUTRAL, Verdict, spectra, take_samples
from armcuda.models.model import Model, full_context
from armcuda.networks.builder import Builder, build_graph
from armcuda.networks.supernet import Supernet
from armcuda.training.crops import augment
from armcuda.training.recipes import REFINE
from armcuda.training.soap import Soap

WIDTH, DEPTH = 48, 4
VOTE_GAIN = 24  # from the mean vote to a logit
BATCH, EXAMPLE_SAMPLES, RATE = 24, 3, 0.003
SIDES = (96, 144)  # of an example, before it is sampled
DRAWN_SIDE = 96
SMALLEST_ZOOM, LARGEST_ZOOM = 0.16, 2.0
DAMAGED_SHARE, GREY_SHARE, ENLARGED_SHARE, RECOLOURED_SHARE = 0.55, 0.1, 0.2, 0.3
CROPPED_SHARE = 0.35  # of examples, whose samples then lie off the codec's grid
# Or else any vivid photograph would pass for a drawing.
REGRADED_SHARE, GRADES = 0.5, {ImageEnhance.Color: (0.6, 2.0), ImageEnhance.Contrast: (0.7, 1.4)}
DRAWING_AREA_POWER = 1.6

# Each kind of example: its share, and whether it counts as drawn.
KINDS = {
    "photos": (0.42, False),
    "clips": (0.04, False),
    "screens": (0.08, False),
    "interface": (0.06, False),
    "drawings": (0.35, True),
    "cartoon": (0.02, True),
    "screentone": (0.03, True),
}
DRAWINGS = {"interface": draw_interface, "cartoon": draw_cartoon, "screentone": draw_screentone}

_CODED = Damage(
    clean=0,
    earlier_size=0.12,
    blur=0.1,
    sharpening=0.1,
    noise=0.1,
    noise_levels=(1, 12),
    codecs={
        "jpeg": Codec(0.52, (88, 30)),
        "webp": Codec(0.18, (82, 40)),
        "h264": Codec(0.25, (24, 38)),
        "mpeg2video": Codec(0.05, (3, 10)),
    },
)
_NOISY = Damage(clean=0, blur=0.3, noise=1, noise_levels=(4, 24), coarse_noise=0.5)
_RESIZED = Damage(clean=0, earlier_size=1, earlier_jpeg=1, codecs={"jpeg": Codec(0, (80, 30))})
_NEARLY_CLEAN = Damage(clean=0, codecs={"jpeg": Codec(0.15, (100, 95))})
# Only damage that shows: a slight blur or a trace of noise leaves a picture clean.
VISIBLE_DAMAGES = (*[_CODED] * 6, _NOISY, _NOISY, _RESIZED, replace(_NOISY, halftone=0.7))

Sources = Mapping[str, Sequence[Levels]]


def backbone(net: Builder, width: int, scale: int) -> None:
    """One position for each block. On a flat colour its vote is exactly neutral."""
    signed = net.unshuffle(net.image, BLOCK)
    sizes = net.activate(signed, "leaky", slope=-1)
    x = net.conv([signed, sizes], width, 1, "leaky", centred=True)
    for _ in range(DEPTH):
        x = net.conv(x, width, 3, "leaky", centred=True)
    net.conv(x, 3, 1, "sigmoid", upscale=BLOCK, bias=False)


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
        for grade, factors in GRADES.items() if rng.random() < REGRADED_SHARE else ():
            picture = from_pillow(grade(to_pillow(picture)).enhance(rng.uniform(*factors)))
    colours = rng.permutation(3) if rng.random() < RECOLOURED_SHARE else None
    if kind in ("screens", "interface"):  # their text stays level, on light or on dark
        picture = augment(255 - picture if rng.integers(2) else picture, 0, colours)
    else:
        picture = augment(picture, int(rng.integers(8)), colours)
    if rng.random() < GREY_SHARE:
        picture = to_grey(picture)
    damage = VISIBLE_DAMAGES[rng.integers(len(VISIBLE_DAMAGES))] if damaged else _NEARLY_CLEAN
    damage = replace(_CODED if kind == "clips" else damage, moves_grid=rng.random() < CROPPED_SHARE)
    picture, _ = damage.apply(picture, 1, rng)
    return take_samples(picture, EXAMPLE_SAMPLES), Verdict(damaged, KINDS[kind][1])


def train_judge(sources: Sources, examples: int, steps: int, bf16: bool = False) -> Model:
    rng = np.random.default_rng(0)
    made = [make_example(sources, rng) for _ in trange(examples, desc="examples", disable=None)]
    graph = build_graph(backbone, (WIDTH,), 1, "judge")
    network = Supernet(graph)
    optimizer, schedule = Soap(network.named_weights(), RATE), replace(REFINE, steps=steps)
    for step in trange(steps, desc="training", disable=None):
        samples, verdicts = zip(*(made[i] for i in rng.integers(examples, size=BATCH)), strict=True)
        strips = spectra(np.flip(np.concatenate(samples), (1, 2)[: step % 3]))
        images = torch.from_numpy(np.stack(np.hsplit(strips, BATCH))).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16, bf16):
            votes = network(images)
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
    parser.add_argument("--examples", type=int, default=60_000)
    parser.add_argument("--steps", type=int, default=16_000)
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
