"""Every branch's error on every patch, from which any routing's quality follows by a sum."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.data.folders import Example
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import decibels, shave
from armcuda.data.reduction import Levels
from armcuda.models.any_model import AnyModel
from armcuda.routing.planner import Branches, Scores


@dataclass(frozen=True)
class Patches:
    """One input's grid. The border that PSNR shaves counts nowhere."""

    picture: str  # several inputs may come from one
    shape: tuple[int, int]
    scores: dict[str, Scores]  # by operator
    samples: NDArray[np.int64]  # [rows, columns]
    errors: NDArray[np.int64]  # [branch, rows, columns], sums of squared 8-bit levels

    def error(self, branches: Branches) -> int:
        return int(np.take_along_axis(self.errors, branches[None], 0).sum())

    def psnr(self, branches: Branches) -> float:
        return decibels(self.error(branches) / self.samples.sum())


Survey = Sequence[Patches]


def survey(
    model: AnyModel,
    examples: Iterable[Example],
    inputs: Inputs,
    patch: int,
    operators: Sequence[str],
    machine: Machine,
    trust_widest: bool = False,
) -> Survey:
    """trust_widest: takes the widest branch for the best guess that there is.

    Another branch's error is then the widest's, plus its distance from the widest. This suits a
    model that was trained for looks, which may be further from the truth than bicubic is.
    """
    scorers = {
        operator: machine.upscaler(with_blank_tables(model, patch, operator))
        for operator in operators
    }
    upscaler, scale = scorers[operators[0]], model.scale
    surveyed = []
    for example in examples:
        for pair in inputs.of(example, scale):
            small = pair.small
            widest = upscaler(small, branch=-1)
            least = _patch_errors(widest, pair.target, patch, scale)
            reference, floor = (widest, least) if trust_widest else (pair.target, 0)
            errors = [
                floor + _patch_errors(upscaler(small, branch=branch), reference, patch, scale)
                for branch in range(model.branches - 1)
            ]
            scores = {name: scorer.edge_scores(small) for name, scorer in scorers.items()}
            rows, columns = (_shaved_sides(side, patch, scale) for side in small.shape[:2])
            samples = small.shape[2] * np.outer(rows, columns)
            surveyed.append(
                Patches(example.name, small.shape[:2], scores, samples, np.stack([*errors, least]))
            )
    return surveyed


def pooled(
    surveyed: Survey, operator: str
) -> tuple[Scores, NDArray[np.int64], NDArray[np.float64]]:
    """The scores, samples and `[branch, patch]` mean squared errors of all patches in a row."""
    scores = np.concatenate([each.scores[operator].ravel() for each in surveyed])
    samples = np.concatenate([each.samples.ravel() for each in surveyed])
    errors = np.concatenate([each.errors.reshape(len(each.errors), -1) for each in surveyed], 1)
    seen = samples > 0
    return scores[seen], samples[seen], errors[:, seen] / samples[seen]


def _patch_errors(result: Levels, truth: Levels, patch: int, scale: int) -> NDArray[np.int64]:
    distances = np.zeros_like(truth)
    inner = shave(result, scale), shave(truth, scale)
    np.subtract(np.maximum(*inner), np.minimum(*inner), out=shave(distances, scale))
    squares = np.square(distances, dtype=np.uint16).reshape(len(truth), -1)
    side = patch * scale
    strips = [squares[top : top + side].sum(0, np.uint32) for top in range(0, len(truth), side)]
    return np.add.reduceat(
        strips, np.arange(0, squares.shape[1], truth.shape[2] * side), 1, np.int64
    )


def _shaved_sides(size: int, patch: int, scale: int) -> NDArray[np.int64]:
    return np.diff(np.arange(0, size + patch, patch).clip(1, size - 1)) * scale
