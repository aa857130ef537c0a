"""How a true picture becomes a model's input, and the target that its result is held against."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armcuda.data.codecs import compress_jpeg
from armcuda.data.damage import DAMAGES, Reduction, jpeg_severity
from armcuda.data.folders import Example, PictureFolder
from armcuda.data.metrics import SSIM_WINDOW
from armcuda.data.reduction import Levels, reduce_bicubic, to_grey
from armcuda.data.sequences import animate
from armcuda.data.teacher import Teacher

DAMAGE_DRAWS = 8
SMALLEST_INPUT = 8


@dataclass(frozen=True)
class Pair:
    small: Levels
    target: Levels


@dataclass(frozen=True)
class Inputs:
    """By default a paired folder's own reductions, or else MATLAB's, held against the truth."""

    damage: str = "none"
    jpeg: int | None = None  # the quality that inputs are saved at
    seed: int = 0
    teacher: Teacher | None = None
    grey: bool = False
    window: int | None = None  # each draw takes a random square of this many input pixels

    def __post_init__(self) -> None:
        if self.damage not in DAMAGES:
            raise ValueError(f"damage must be one of {', '.join(DAMAGES)}, not {self.damage!r}")
        if self.jpeg is not None and not 1 <= self.jpeg <= 100:
            raise ValueError(f"a JPEG quality runs from 1 to 100, not {self.jpeg}")
        if not 0 <= self.seed < 2**63:
            raise ValueError(f"the seed must be 0 or more, and below 2**63, not {self.seed}")

    @property
    def damaged(self) -> bool:
        return self.damage != "none"

    @property
    def frames(self) -> int:
        return DAMAGES[self.damage].frames

    def describe(self, pictures: PictureFolder) -> str:
        text = "paired inputs" if pictures.paired else "bicubic inputs"
        if self.damaged:
            text = f'inputs with "{self.damage}" damage'
        if self.jpeg is not None:
            text += f" as JPEG {self.jpeg}"
        if self.teacher:
            text += f", against {self.teacher.name} with {self.teacher.truth_share:g} of the truth"
        return text

    def folder(
        self, path: str | Path, scale: int, smallest: int = SMALLEST_INPUT, split: str = "valid"
    ) -> PictureFolder:
        if split == "valid":  # SSIM's window must fit inside the shaved border
            smallest = max(smallest, math.ceil(SSIM_WINDOW / scale) + 2)
        return PictureFolder(path, scale, smallest, split, truths_only=self.damaged)

    def of(self, example: Example, scale: int) -> Iterator[Pair]:
        """One pair, or several where they are drawn at random."""
        # Seeded by name, a picture's draws do not depend on its neighbours in the folder.
        rng = np.random.default_rng([self.seed, zlib.crc32(os.fsencode(example.name))])
        for _ in range(DAMAGE_DRAWS if self.damaged or self.window else 1):
            part = example
            if self.window:
                spare = [max(side // scale - self.window, 0) for side in example.truth.shape[:2]]
                top, left = rng.integers(spare, endpoint=True)
                part = example.square(top, left, self.window, scale)
            yield self.pair(part, scale, rng)

    def pair(
        self,
        example: Example,
        scale: int,
        rng: np.random.Generator,
        reduction: Reduction = reduce_bicubic,
    ) -> Pair:
        """Where inputs are coded as sequences, this is a random frame of one."""
        truths, inputs, severity = self._damage(example, scale, rng, reduction)
        frame = rng.integers(len(truths)) if self.frames > 1 else 0
        return self._pair(truths[frame], inputs[frame], severity)

    def pairs(
        self,
        example: Example,
        scale: int,
        rng: np.random.Generator,
        reduction: Reduction = reduce_bicubic,
    ) -> list[Pair]:
        """Every frame of the sequence, or else the one pair."""
        truths, inputs, severity = self._damage(example, scale, rng, reduction)
        return [self._pair(*frame, severity) for frame in zip(truths, inputs, strict=True)]

    def _damage(
        self, example: Example, scale: int, rng: np.random.Generator, reduction: Reduction
    ) -> tuple[Levels, Levels, float]:
        """The true frames, their inputs, and the damage's severity."""
        damage, convert = DAMAGES[self.damage], to_grey if self.grey else np.asarray
        truths = np.stack([convert(each) for each in (example.truth, *example.later_frames)])
        if example.given_input is not None:
            return truths, convert(example.given_input)[None], 0
        if self.frames == 1:
            small, severity = damage.apply(truths[0], scale, rng, reduction)
            return truths, small[None], severity
        if not example.later_frames:
            truths = animate(truths[0], self.frames, scale, rng)
        return truths, *damage.apply_to_frames(truths, scale, rng, reduction)

    def _pair(self, truth: Levels, small: Levels, severity: float) -> Pair:
        if self.jpeg is not None:
            small = compress_jpeg(small, self.jpeg)
            severity = max(severity, jpeg_severity(self.jpeg))
        return Pair(small, self.teacher.target(small, truth, severity) if self.teacher else truth)
