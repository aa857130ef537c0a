"""Keeps a stream from enlarging the same pixels twice."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED
from armcuda.images.copying import copy_pixels
from armcuda.images.layers import Patches
from armcuda.images.views import Image, array_library, bits_of, device_of, spread
from armcuda.models.any_model import AnyModel
from armcuda.models.model import FAINT_REACH
from armcuda.native import finish
from armcuda.routing.planner import Branches

# Keeping a result costs a copy of it. That is paid for the first frames, and for so many after each
# frame of which at least this share of the work could have been saved.
FIRST_FRAMES, LATER_FRAMES, WORTHWHILE_SHARE = 2, 30, 0.1
INTERPOLATION_COST = 0.02  # roughly, as a share of the widest branch


class Reuse:
    """Remembers the last frame, its branches and its result. The caller's buffers may change."""

    def __init__(self, model: AnyModel, threads: int) -> None:
        self._model, self._threads = model, threads
        self._costs = np.zeros(UNCHANGED + 1)
        self._costs[: len(model.costs)] = np.add(model.costs, INTERPOLATION_COST)
        self._kind: object = None
        self._result: Image | None = None

    @contextmanager
    def frame(
        self, source: Image, target: Image, branches: Branches
    ) -> Iterator[tuple[Image, Branches]]:
        """Yields where the engine is to write, and `branches` with reused patches `UNCHANGED`.

        Afterwards it completes `target`.
        """
        kind = tuple(source.pixels.shape), source.pixels.dtype, device_of(source.pixels), source.bgr
        if kind != self._kind:
            self._kind, self._result, self._frames_to_keep = kind, None, FIRST_FRAMES
            self._last = source.blank(source.size)
            self._branches = np.full_like(branches, UNCHANGED)
        # If the call is interrupted, the next one must not trust a half-written result.
        result, self._result = self._result, None
        changed = self._changes(source, branches)
        work = self._costs[branches]
        if work[~changed].sum() >= WORTHWHILE_SHARE * work.sum():
            self._frames_to_keep = LATER_FRAMES
        if self._frames_to_keep == 0:
            yield target, branches
            return
        self._frames_to_keep -= 1
        left = np.where(with_surroundings(changed, self._model), branches, np.uint8(UNCHANGED))
        if result is None:
            result = Image(array_library(target.pixels).empty_like(target.pixels), target.bgr)
            yield result, branches
        elif self._model.cuts_context:
            # The surroundings lack context themselves, so they are made and dropped.
            yield target, left
            copy_pixels(
                target, result, self._threads, changed, self._model.patch * self._model.scale
            )
        else:
            yield result, left
        self._result = result
        copy_pixels(result, target, self._threads)

    def _changes(self, source: Image, branches: Branches) -> Patches:
        """The patches whose branch has changed, or a pixel in their reach."""
        pixels, patch, reach = source.pixels, self._model.patch, self._model.reach
        if device_of(pixels) == "cpu":
            images = source.unordered(), self._last.unordered()
            changed = finish(_cpu.finding_changes(*images, patch, reach), share=0)
        else:
            changed = changes_in_torch(source, self._last, patch, reach)
            self._last = Image(pixels.clone())
        changed |= with_surroundings(branches != self._branches, self._model)
        self._branches = branches
        return changed


def with_surroundings(patches: Patches, model: AnyModel) -> Patches:
    """Where a deep network's context is cut short, a patch depends on those made with it."""
    ring = -(-FAINT_REACH // model.patch)
    return np.asarray(spread(patches, ring, ring)) if model.cuts_context else patches


def changes_in_torch(image: Image, last: Image, patch: int, reach: int) -> Patches:
    """The twin of `_cpu.finding_changes`, for any device."""
    functional = sys.modules["torch"].nn.functional
    differs = (bits_of(image.pixels) != bits_of(last.pixels)).any(2)[None].half()
    below, right = (-side % patch + reach for side in image.shape)
    padded = functional.pad(differs, (reach, right, reach, below))
    rows = functional.max_pool2d(padded, (patch + 2 * reach, 1), (patch, 1))
    changed = functional.max_pool2d(rows, (1, patch + 2 * reach), (1, patch))
    return np.asarray(changed[0].bool().cpu())
