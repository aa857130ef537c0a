"""Inputs as people have them: other reductions, blur, noise, and lossy codecs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import ImageFilter

from armcuda.data.codecs import compress_jpeg, compress_video, compress_webp
from armcuda.data.reduction import Levels, from_pillow, reduce_at_random, reduce_bicubic, to_pillow

CODEC_BLOCK = 16
FULL_CHROMA_SHARE = 0.2  # of JPEGs
BLUR_SIGMAS = (0.3, 1.0)  # in input pixels
BARELY_LOSSY = (98, 90)  # JPEG qualities
BLUR_OR_NOISE_SEVERITY = 0.5

Reduction = Callable[[Levels, int], Levels]


@dataclass(frozen=True)
class Codec:
    share: float
    settings: tuple[int, int]  # the mildest and the harshest quality, or quantiser


@dataclass(frozen=True)
class Damage:
    """The share of inputs that each stage touches. The stages run in the order given here."""

    other_reduction: float = 0
    clean: float = 1  # these skip all the later stages
    barely_lossy: float = 0  # of the clean ones, which are then saved as a very good JPEG
    blur: float = 0
    noise: float = 0
    most_noise: float = 0  # in levels
    earlier_jpeg: float = 0  # these are compressed twice
    codecs: Mapping[str, Codec] = field(default_factory=dict)  # at most one of them

    def apply(
        self, truth: Levels, scale: int, rng: np.random.Generator, usual: Reduction = reduce_bicubic
    ) -> tuple[Levels, float]:
        """An input for this truth, and its severity: 0 is nearly clean, 1 a codec's harshest."""
        other = rng.random() < self.other_reduction
        small = reduce_at_random(truth, scale, rng) if other else usual(truth, scale)
        if rng.random() < self.clean:
            if rng.random() < self.barely_lossy:
                small, _ = _compress(small, "jpeg", BARELY_LOSSY, rng)
            return small, 0
        severity = 0.0
        if rng.random() < self.blur:
            small, severity = blur(small, rng.uniform(*BLUR_SIGMAS)), BLUR_OR_NOISE_SEVERITY
        if rng.random() < self.noise:
            small = add_noise(small, rng.uniform(1, self.most_noise), rng)
            severity = BLUR_OR_NOISE_SEVERITY
        if rng.random() < self.earlier_jpeg:
            small, harshness = _compress(small, "jpeg", self.codecs["jpeg"].settings, rng)
            severity = max(severity, harshness)
        draw = rng.random()
        for name, codec in self.codecs.items():
            if (draw := draw - codec.share) < 0:
                small, harshness = _compress(small, name, codec.settings, rng)
                return small, max(severity, harshness)
        return small, severity


DAMAGES = {
    "none": Damage(),
    "resized": Damage(other_reduction=0.03),
    "light": Damage(
        other_reduction=0.3,
        clean=0.1,
        noise=0.2,
        most_noise=7,
        codecs={"jpeg": Codec(0.75, (95, 55)), "h264": Codec(0.15, (18, 32))},
    ),
    "heavy": Damage(
        other_reduction=0.4,
        clean=0.12,
        barely_lossy=0.5,
        blur=0.15,
        noise=0.2,
        most_noise=10,
        earlier_jpeg=0.15,
        codecs={
            "jpeg": Codec(0.8, (89, 30)),
            "webp": Codec(0.11, (90, 40)),
            "h264": Codec(0.04, (22, 34)),
        },
    ),
    "video": Damage(
        other_reduction=0.25,
        clean=0.12,
        noise=0.1,
        most_noise=4,
        codecs={
            "h264": Codec(0.62, (14, 33)),
            "hevc": Codec(0.15, (16, 33)),
            "mpeg2video": Codec(0.16, (2, 8)),
            "jpeg": Codec(0.07, (95, 60)),
        },
    ),
}


def damage_in(record: Mapping[str, Any]) -> str:
    """What a model or checkpoint was trained on. Version 0.1.0 recorded only `degrade`."""
    return str(record.get("damage", "light" if record.get("degrade") else "none"))


def jpeg_severity(quality: int) -> float:
    return _severity(quality, DAMAGES["heavy"].codecs["jpeg"].settings)


def blur(picture: Levels, sigma: float) -> Levels:
    return from_pillow(to_pillow(picture).filter(ImageFilter.GaussianBlur(sigma)))


def add_noise(picture: Levels, levels: float, rng: np.random.Generator) -> Levels:
    shape = (*picture.shape[:2], int(rng.choice((1, picture.shape[2]))))
    noisy = picture + levels * rng.standard_normal(shape, np.float32)
    return np.asarray(noisy.round().clip(0, 255), np.uint8)


def _compress(
    picture: Levels, codec: str, settings: tuple[int, int], rng: np.random.Generator
) -> tuple[Levels, float]:
    # A random margin moves the codec's grid, so that a network cannot learn where it lies.
    height, width = picture.shape[:2]
    top, left = (int(offset) for offset in rng.integers(CODEC_BLOCK, size=2))
    bottom, right = -(top + height) % CODEC_BLOCK, -(left + width) % CODEC_BLOCK
    padded = np.pad(picture, ((top, bottom), (left, right), (0, 0)), "symmetric")
    setting = int(rng.integers(min(settings), max(settings), endpoint=True))
    if codec == "jpeg":
        damaged = compress_jpeg(padded, setting, rng.random() < FULL_CHROMA_SHARE)
    elif codec == "webp":
        damaged = compress_webp(padded, setting)
    else:
        damaged = compress_video(padded, codec, setting)
    return damaged[top : top + height, left : left + width], _severity(setting, settings)


def _severity(setting: int, settings: tuple[int, int]) -> float:
    mildest, harshest = settings
    return min(max((setting - mildest) / (harshest - mildest), 0), 1)
