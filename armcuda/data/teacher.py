"""A model whose results another model learns to copy."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.data.reduction import Levels, resize
from armcuda.models.model import Model
from armcuda.upscaler import Upscaler

TRUTH_SHARE = 0.25


@dataclass(frozen=True)
class Teacher:
    """The target is the teacher's result in the truth's mean colour, blended with the truth."""

    name: str
    upscaler: Upscaler
    truth_share: float  # for the worst damage
    clean_truth_share: float  # for nearly clean input. Between the two, the share slides.

    def __post_init__(self) -> None:
        for share in (self.truth_share, self.clean_truth_share):
            if not 0 <= share <= 1:
                raise ValueError(f"a share of the truth runs from 0 to 1, not {share}")

    def result(self, small: Levels, scale: int) -> Levels:
        """The teacher's widest branch, resized if its scale is another."""
        result = self.upscaler(np.ascontiguousarray(small), branch=-1)
        return resize(result, small.shape[0] * scale, small.shape[1] * scale)

    def target(self, small: Levels, truth: Levels, severity: float) -> Levels:
        share = np.float32(severity * self.truth_share + (1 - severity) * self.clean_truth_share)
        result = self.result(small, len(truth) // len(small))
        # A teacher may darken or tint what it sharpens. Its student must not learn that.
        drift = (_mean_colour(result) - _mean_colour(truth)).astype(np.float32)
        target = share * truth + (1 - share) * (result - drift)
        return np.asarray((target + 0.5).clip(0, 255), np.uint8)

    def record(self) -> dict[str, Any]:
        """What a student's file says of its teacher."""
        return {
            "teacher": self.name,
            "teacher_checksum": self._checksum(),
            "truth_share": self.truth_share,
            "clean_truth_share": self.clean_truth_share,
        }

    def _checksum(self) -> int:
        model = self.upscaler.model
        if not isinstance(model, Model):
            return zlib.crc32(model.digest.encode())
        # Of the weights alone, so that a run resumes after its teacher was calibrated anew.
        return zlib.crc32(b"".join(model.weights[name].tobytes() for name in sorted(model.weights)))


def _mean_colour(picture: Levels) -> NDArray[np.float64]:
    # Summing the rows first is many times faster than `mean((0, 1))`.
    return np.asarray(picture.sum(0, np.uint32).mean(0) / len(picture))
