"""Random training crops: cut from the pictures or drawn, then reduced and damaged."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ImageEnhance

from armcuda.data.folders import Example, PictureFolder
from armcuda.data.graphics import draw_graphics, draw_screentone
from armcuda.data.inputs import Inputs, Pair
from armcuda.data.metrics import detail
from armcuda.data.reduction import Levels, from_pillow, reduce_bicubic, reduce_by_area, to_pillow
from armcuda.data.sequences import read_clips
from armcuda.training.picture_store import PictureStore, StoredPicture
from armcuda.training.recipes import Recipe

SHRINKS = (1.0, 0.9, 0.8, 0.7, 0.6)
DISTORTED_SHRINKS = (0.45, 1.15)  # above 1 counts as 1, so many crops keep their own sharpness
MOST_STRETCH = 0.2  # the logarithm of how much one side's shrink may differ from that
RECOLOURED_SHARE, NEGATIVE_SHARE, SATURATIONS = 0.3, 0.3, (0.8, 1.7)
CLIP_SHARE = 0.25  # of sequences, if there are clips
SOFT_SHARE, MOST_SOFTNESS = 0.3, 2.5  # of sequences: much video is softer than any photograph
REDUCED_SCREEN_SHARE = 0.4  # of drawn crops. The others are screens at their own size.


class CropSource:
    """Makes each crop as a pure function of a random generator."""

    def __init__(
        self,
        pictures: PictureFolder,
        recipe: Recipe,
        inputs: Inputs,
        disk: Path,
        clips: Path | None = None,
    ) -> None:
        self._scale, self._recipe, self._inputs = pictures.scale, recipe, inputs
        self._store = PictureStore(disk)
        self._truths: list[StoredPicture] = []
        self._given_inputs: list[StoredPicture] = []
        for example in pictures.with_progress("reading"):
            self._truths.append(self._store.add(example.truth))
            if example.given_input is not None:
                self._given_inputs.append(self._store.add(example.given_input))
        shots = read_clips(clips, inputs.frames) if clips else ()
        self._shots = [[self._store.add(frame) for frame in shot] for shot in shots]
        self.frames = inputs.frames
        self.checksum = self._store.checksum
        # By side, not area: a few huge wallpapers should not drown the rest.
        self._odds = np.cumsum([(item.height * item.width) ** 0.5 for item in self._truths])

    def __len__(self) -> int:
        return len(self._truths)

    def close(self) -> None:
        self._store.close()

    def crop(self, rng: np.random.Generator) -> list[Pair]:
        """One pair, or one for each frame of a sequence."""
        recipe, scale = self._recipe, self._scale
        if (draw := rng.random()) < recipe.graphics + recipe.screentone:
            return self._drawn(rng, screentone=draw >= recipe.graphics)
        if self._shots and rng.random() < CLIP_SHARE:
            return self._inputs.pairs(self._cut_shot(rng), scale, rng)
        candidates = [self._cut(rng) for _ in range(recipe.candidates)]
        truth, small = max(candidates, key=lambda pair: detail(pair[0]))
        turn = int(rng.integers(8))
        colours = rng.permutation(3) if recipe.shuffle_colours else None
        truth = augment(_resized(truth, recipe.patch * scale), turn, colours)
        small = None if small is None else augment(small, turn, colours)
        if recipe.distort and small is None and rng.random() < RECOLOURED_SHARE:
            truth = _recolour(truth, rng)
        return self._inputs.pairs(Example("cut", truth, small), scale, rng)

    def _drawn(self, rng: np.random.Generator, screentone: bool) -> list[Pair]:
        patch, scale = self._recipe.patch, self._scale
        if screentone:
            truth, reduction = draw_screentone(patch, scale, rng), reduce_bicubic
        elif rng.random() < REDUCED_SCREEN_SHARE:
            truth, reduction = draw_graphics(patch * scale, 1, rng), reduce_bicubic
        else:
            truth, reduction = draw_graphics(patch, scale, rng), reduce_by_area
        # Their truth is crisper than any teacher's result, and can be learned.
        inputs = replace(self._inputs, teacher=None)
        return inputs.pairs(Example("drawn", truth, None), scale, rng, reduction)

    def _cut(self, rng: np.random.Generator) -> tuple[Levels, Levels | None]:
        index = int(np.searchsorted(self._odds, rng.random() * self._odds[-1]))
        truth, scale, patch = self._truths[index], self._scale, self._recipe.patch
        if self._given_inputs:
            small = self._given_inputs[index]
            top, left = (
                int(rng.integers(side - patch + 1)) for side in (small.height, small.width)
            )
            return (
                self._store.square(truth, top * scale, left * scale, patch * scale),
                self._store.square(small, top, left, patch),
            )
        if self._recipe.distort:
            stretches = np.exp(rng.uniform(-MOST_STRETCH, MOST_STRETCH, 2))
            shrinks = np.minimum(rng.uniform(*DISTORTED_SHRINKS) * stretches, 1).tolist()
        else:
            shrinks = [SHRINKS[rng.integers(len(SHRINKS))]] * 2
        if self.frames > 1 and rng.random() < SOFT_SHARE:
            shrinks = [rng.uniform(1, MOST_SOFTNESS)] * 2
        height, width = (
            min(math.ceil(patch * scale / shrink), truth.height, truth.width) for shrink in shrinks
        )
        side = max(height, width)
        top, left = (int(rng.integers(size - side + 1)) for size in (truth.height, truth.width))
        return self._store.square(truth, top, left, side)[:height, :width], None

    def _cut_shot(self, rng: np.random.Generator) -> Example:
        shot, wanted = self._shots[rng.integers(len(self._shots))], self._recipe.patch * self._scale
        # Shrinking hides some of the clip's own compression.
        side = min(round(wanted / rng.choice(SHRINKS)), shot[0].height, shot[0].width)
        top, left = (int(rng.integers(size - side + 1)) for size in (shot[0].height, shot[0].width))
        turn = int(rng.integers(8))
        first, *later = (
            augment(_resized(self._store.square(frame, top, left, side), wanted), turn, None)
            for frame in shot
        )
        return Example("shot", first, None, tuple(later))


def _resized(crop: Levels, side: int) -> Levels:
    if crop.shape[:2] == (side, side):
        return crop
    # torch resizes bytes several times as fast as Pillow does.
    image = torch.from_numpy(np.ascontiguousarray(crop))[None].permute(0, 3, 1, 2)
    resized = F.interpolate(image, (side, side), mode="bicubic", antialias=True)
    return resized[0].permute(1, 2, 0).numpy()


def _recolour(crop: Levels, rng: np.random.Generator) -> Levels:
    shuffled = to_pillow(crop.take(rng.permutation(3), 2))
    saturated = from_pillow(ImageEnhance.Color(shuffled).enhance(rng.uniform(*SATURATIONS)))
    return 255 - saturated if rng.random() < NEGATIVE_SHARE else saturated


def augment(crop: Levels, turn: int, colours: np.ndarray | None) -> Levels:
    flipped = crop[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    turned = flipped.swapaxes(0, 1) if turn & 4 else flipped
    return np.stack([turned[:, :, each] for each in (range(3) if colours is None else colours)], 2)
