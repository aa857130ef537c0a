"""Measures the ranges with which a colour model runs in int8, and which widths may use them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.calibration.peaks import extreme_sums
from armcuda.data.folders import Example, PictureFolder
from armcuda.data.graphics import draw_graphics
from armcuda.data.inputs import Inputs, Pair
from armcuda.data.reduction import Levels, reduce_by_area
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import OneBranch, patch_grid
from armcuda.engines.int8 import WIDEST, Int8Executor
from armcuda.engines.quantising import shape_of_sums
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.models.ranges import Ranges
from armcuda.native import finish, instruction_set, thread_count

CONTRASTS = (255, 64, 16)
# dB against the truth. A width may lose 0.03, and other pictures lose more than these at times.
MOST_PICTURE_LOSS, MOST_GRAPHICS_LOSS = 0.025, 0.03
AMPLE_LOSS = 0.02  # at this, a further version is not worth the halos between the two
MOST_PICTURES, LARGEST_SIDE = 32, 512  # in input pixels
SAMPLES_OF_PICTURE, DRAWN_SAMPLES, SAMPLE_SIDE = 4, 48, 48


class Loss(NamedTuple):
    """In dB. On pictures it is their mean; drawn graphics are small, and count as one picture."""

    pictures: float
    graphics: float


def with_ranges(model: Model, pictures: PictureFolder, inputs: Inputs) -> Model:
    """The model with its ranges, or without any if no width is fit for int8 on this processor."""
    model = replace(model, ranges=None)
    narrow = model.programs()[: sum(width <= max(WIDEST.values()) for width in model.widths)]
    shape = shape_of_sums(narrow, channels=3) if narrow and model.channels == 3 else None
    if shape is None or not _cpu.has_int8(instruction_set()):
        return model
    rng = np.random.default_rng(inputs.seed)
    inputs = replace(inputs, teacher=None, window=LARGEST_SIDE)
    pairs = [next(inputs.of(each, model.scale)) for each in islice(pictures, MOST_PICTURES)]
    drawn = _drawn(model.scale)
    graphics = [inputs.pair(each, model.scale, rng, reduce_by_area) for each in drawn[::2]]
    samples = [_window(pair.small, rng) for pair in pairs for _ in range(SAMPLES_OF_PICTURE)]
    # Undamaged, as even a model for damaged pictures is given sharp text at times.
    samples += [reduce_by_area(each.truth, model.scale) for each in drawn[1::2]]
    sums = [
        extreme_sums(narrow, shape, (_held_to(contrast, sample) for sample in samples))
        for contrast in CONTRASTS
    ]
    ranges = Ranges(np.array(CONTRASTS, np.uint8), np.stack(sums, 1), np.zeros(shape[0], np.uint8))
    # A codec's faint steps weigh little in PSNR, but removing them takes the finer versions.
    fewest = 2 if inputs.damaged else 1
    for index in range(len(narrow)):
        for loss in losses_by_versions(model, ranges, index + 1, pairs, graphics):
            ranges.needed[index] += 1
            is_ample = loss.pictures <= AMPLE_LOSS and loss.graphics <= MOST_GRAPHICS_LOSS
            if is_ample and ranges.needed[index] >= fewest:
                break
        if loss.pictures > MOST_PICTURE_LOSS or loss.graphics > MOST_GRAPHICS_LOSS:
            ranges.needed[index] = 0
    return replace(model, ranges=ranges) if ranges.needed.any() else model


def losses_by_versions(
    model: Model, ranges: Ranges, branch: int, pictures: Sequence[Pair], graphics: Sequence[Pair]
) -> Iterator[Loss]:
    """What a branch loses beside fp32: with one version, then with two, and so on."""
    pairs, threads = [*pictures, *graphics], thread_count(None)
    exact = CpuEngine(model, precision="fp32")

    def squared_error(pair: Pair, int8: Int8Executor | None) -> float:
        source, target = Image(pair.small), Image(np.empty_like(pair.target))
        if int8:
            branches = np.full(patch_grid(source.shape, model.patch), branch, np.uint8)
            plan, _ = int8.split(source, model.patch, branches, threads)
            finish(
                int8.native.upscaling(source.native(), target.native(), model.patch, plan, threads)
            )
        else:
            exact.upscale(source, target, OneBranch(branch))
        errors = np.subtract(target.pixels, pair.target, dtype=np.float32).ravel()
        return float(errors @ errors) + 1

    before, count = np.array([squared_error(pair, None) for pair in pairs]), len(pictures)
    for versions in range(1, len(ranges.contrasts) + 1):
        counts = [versions * (each == branch) for each in range(1, model.branches)]
        int8 = Int8Executor.of_ranges(model, ranges, counts, instruction_set())
        after = np.array([squared_error(pair, int8) for pair in pairs])
        yield Loss(
            float(10 * np.log10(after[:count] / before[:count]).mean()),
            float(10 * np.log10(after[count:].sum() / before[count:].sum())),
        )


@lru_cache(maxsize=4)
def _drawn(scale: int) -> list[Example]:
    """Graphics, whose edges are harder than any photograph's. Half set ranges, half test them."""
    rng = np.random.default_rng(0)
    truths = (draw_graphics(SAMPLE_SIDE, scale, rng) for _ in range(2 * DRAWN_SAMPLES))
    return [Example("drawn", truth, None) for truth in truths]


def _window(picture: Levels, rng: np.random.Generator) -> Levels:
    top, left = rng.integers(np.subtract(picture.shape[:2], SAMPLE_SIDE).clip(0), endpoint=True)
    return picture[top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE]


def _held_to(contrast: int, picture: Levels) -> NDArray[np.float32]:
    """From 0 to 1, and faded towards its mean until no step is larger than `contrast`."""
    levels = picture.astype(np.float32)
    own = max(np.abs(np.diff(levels, axis=axis)).max(initial=1) for axis in (0, 1))
    mean = levels.mean((0, 1))
    return np.asarray((mean + (levels - mean) * min(contrast / own, 1)) / 255, np.float32)
