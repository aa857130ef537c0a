"""Bicubic enlargement: what a patch gets when no network runs on it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.views import Image
from armcuda.native import default_threads, instruction_set


def interpolate(
    source: Image,
    target: Image,
    threads: int | None = None,
    *,
    mask: NDArray[np.bool_] | None = None,
    patch: int = 32,
) -> None:
    """Fills `target`, which is larger by a whole scale. Both have 1 or 3 channels.

    With a `mask` of `[row, column]`, only its patches are filled. `patch` counts source pixels.
    """
    if mask is None:
        mask = np.ones([-(-side // patch) for side in source.shape], bool)
    images, threads = (source.native(), target.native()), threads or default_threads()
    _cpu.interpolate(*images, patch, ~mask, instruction_set(), threads)
