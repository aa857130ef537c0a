"""Keeps a stream from enlarging the same pixels twice."""

from __future__ import annotations

import sys

import numpy as np

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED, ByPatch, Engine
from armcuda.images.views import Image, array_library, bits_of, device_of, empty_like, spread
from armcuda.routing.planner import Branches
from armcuda.runner import FAINT_REACH, Patches, Runner

# Keeping a result costs a copy of it. That is paid for the first frames, and for so many after each
# frame of which at least this share of the work could have been saved.
FIRST_FRAMES, LATER_FRAMES, WORTHWHILE_SHARE = 2, 30, 0.1
INTERPOLATION_COST = 0.02  # roughly, as a share of the widest branch


class Reuse:
    """Remembers the last frame, its branches and its result. The caller's buffers may change."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._costs = np.zeros(UNCHANGED + 1)
        self._costs[: len(runner.model.costs)] = np.add(runner.model.costs, INTERPOLATION_COST)
        self._kind: object = None
        self._result: Image | None = None

    def upscale(self, engine: Engine, source: Image, target: Image, branches: Branches) -> Branches:
        """Fills `target`. Returns `branches` with `UNCHANGED` for each patch that was reused."""
        kind = tuple(source.pixels.shape), source.pixels.dtype, device_of(source.pixels), source.bgr
        if kind != self._kind:
            self._kind, self._result, self._frames_to_keep = kind, None, FIRST_FRAMES
            self._last = Image(empty_like(source.pixels, *source.shape))
            self._branches = np.full_like(branches, UNCHANGED)
        # Taken out until it is whole again, so that an interrupted call leaves no stale result.
        result, self._result = self._result, None
        changed = self._changes(source, branches)
        work = self._costs[branches]
        if work[~changed].sum() >= WORTHWHILE_SHARE * work.sum():
            self._frames_to_keep = LATER_FRAMES
        if self._frames_to_keep == 0:
            engine.upscale(source, target, ByPatch(branches))
            return branches
        self._frames_to_keep -= 1
        done = branches
        if result is None:
            result = Image(array_library(target.pixels).empty_like(target.pixels), target.bgr)
            engine.upscale(source, result, ByPatch(branches))
        else:
            done = np.where(self._with_surroundings(changed), branches, np.uint8(UNCHANGED))
            if changed.any() and self._runner.cuts_context:
                # The surroundings lack context themselves, so they are made and dropped.
                engine.upscale(source, target, ByPatch(done))
                self._copy_patches(target, result, changed)
            elif changed.any():
                engine.upscale(source, result, ByPatch(done))
        self._result = result
        self._runner.copy(result, target)
        return done

    def _with_surroundings(self, changed: Patches) -> Patches:
        """Where a deep network's context is cut short, a patch depends on those made with it."""
        if not self._runner.cuts_context:
            return changed
        ring = -(-FAINT_REACH // self._runner.model.patch)
        return np.asarray(spread(changed, ring, ring))

    def _copy_patches(self, source: Image, target: Image, patches: Patches) -> None:
        side = self._runner.model.patch * self._runner.model.scale
        for row, marks in enumerate(patches):
            ends = np.flatnonzero(np.diff(marks, prepend=False, append=False)) * side
            for left, right in ends.reshape(-1, 2).tolist():
                run = np.s_[row * side : (row + 1) * side, left:right]
                self._runner.copy(Image(source.pixels[run]), Image(target.pixels[run]))

    def _changes(self, source: Image, branches: Branches) -> Patches:
        """The patches whose branch has changed, or a pixel in their reach."""
        pixels, patch, reach = source.pixels, self._runner.model.patch, self._runner.reach
        if device_of(pixels) == "cpu":
            changed = _cpu.find_changes(source.unordered(), self._last.unordered(), patch, reach)
        else:
            changed = changes_in_torch(source, self._last, patch, reach)
            self._last = Image(pixels.clone())
        changed |= self._with_surroundings(branches != self._branches)
        self._branches = branches
        return changed


def changes_in_torch(image: Image, last: Image, patch: int, reach: int) -> Patches:
    """The twin of `_cpu.find_changes`, for any device."""
    functional = sys.modules["torch"].nn.functional
    differs = (bits_of(image.pixels) != bits_of(last.pixels)).any(2)[None].half()
    below, right = (-side % patch + reach for side in image.shape)
    padded = functional.pad(differs, (reach, right, reach, below))
    rows = functional.max_pool2d(padded, (patch + 2 * reach, 1), (patch, 1))
    changed = functional.max_pool2d(rows, (1, patch + 2 * reach), (1, patch))
    return np.asarray(changed[0].bool().cpu())
