"""What a colour model needs to run in int8: how far its layers' sums go."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from armcuda.models.container import Tensors, with_prefix

_PREFIX = "int8/"


@dataclass(frozen=True)
class Ranges:
    """A byte's step that suits white text is far too coarse for a sky.

    So each width is quantised once for each of a few contrasts, and a patch runs in the version
    for the lowest contrast that it does not exceed. A patch's contrast is its largest step between
    two neighbouring samples, in 8-bit levels.
    """

    contrasts: NDArray[np.uint8]  # falling from 255
    # These two may leave the widest widths out.
    sums: NDArray[np.float32]  # [width, contrast, layer, lowest and highest, channel]
    # For each width, how many of the versions an 8-bit picture needs. With 0 it does not use int8.
    needed: NDArray[np.uint8]

    def __post_init__(self) -> None:
        contrasts, sums, needed = self.contrasts, self.sums, self.needed
        if not (
            all((each.dtype.name, each.ndim) == ("uint8", 1) for each in (contrasts, needed))
            and sums.ndim == 5
            and sums.size > 0
            and sums.shape[:2] == (len(needed), len(contrasts))
            and sums.shape[3] == 2
            and np.isfinite(sums).all()
            and contrasts[:1].tolist() == [255]
            and (contrasts[1:] < contrasts[:-1]).all()
            and (needed <= len(contrasts)).all()
        ):
            raise ValueError("its ranges for int8 need finite sums for each width and contrast")

    def stored(self) -> Tensors:
        return {_PREFIX + name: array for name, array in vars(self).items()}

    @staticmethod
    def from_stored(tensors: Tensors) -> Ranges | None:
        arrays = with_prefix(tensors, _PREFIX)
        return Ranges(**arrays) if arrays else None
