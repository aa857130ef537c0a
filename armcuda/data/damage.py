"""Inputs as people have them: other reductions, blur, noise, and lossy codecs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageFilter

from armcuda.data.codecs import compress_frames, compress_jpeg, compress_video, compress_webp
from armcuda.data.graphics import dot_screen
from armcuda.data.reduction import (
    Levels,
    from_pillow,
    reduce_at_random,
    reduce_bicubic,
    resize,
    to_pillow,
)

CODEC_BLOCK = 16
FULL_CHROMA_SHARE = 0.2  # of JPEGs
RESIZED_JPEG_SHARE = 0.75  # of inputs that had an earlier size, and were saved at it
BARELY_LOSSY = (98, 90)  # JPEG qualities
UNCODED_SEVERITY = 0.5  # of blur, sharpening, halftone and light noise
WORST_NOISE = 20  # levels, which are as severe as a codec's harshest setting
EARLIER_SIZES = (0.55, 1.5)  # times the input's size
# These are in input pixels.
BLUR_SIGMAS = (0.3, 1.0)
HALO_RADII = (0.6, 2.0)
GRAIN_SIZES = (1.2, 3.0)
HALFTONE_PITCHES = (1.6, 4.0)

SMOOTH_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)

Reduction = Callable[[Levels, int], Levels]


@dataclass(frozen=True)
class Codec:
    share: float
    settings: tuple[int, int]  # the mildest and the harshest quality, or quantiser


@dataclass(frozen=True)
class Damage:
    """The share of inputs that each stage touches. The stages run in the order given here."""

    aliased: float = 0  # downscaled by taking one pixel of each block, which leaves jagged lines
    other_reduction: float = 0
    clean: float = 1  # these skip all the later stages
    barely_lossy: float = 0  # of the clean ones, which are then saved as a very good JPEG
    halftone: float = 0
    earlier_size: float = 0  # these have another size until after the earlier JPEG
    blur: float = 0
    sharpening: float = 0
    noise: float = 0
    noise_levels: tuple[float, float] = (0, 0)
    coarse_noise: float = 0  # of the noisy ones
    only_noise: float = 0  # of the noisy ones, which then meet no codec
    earlier_jpeg: float = 0  # these are compressed twice, as are most that change their size
    codecs: Mapping[str, Codec] = field(default_factory=dict)  # at most one of them
    # Moves the codecs' grid at random, so that a network cannot learn where it lies.
    moves_grid: bool = True
    # Above 1, each input is a frame of a sequence that is only downscaled and coded.
    frames: int = 1

    def apply(
        self, truth: Levels, scale: int, rng: np.random.Generator, usual: Reduction = reduce_bicubic
    ) -> tuple[Levels, float]:
        """An input for this truth, and its severity: 0 is nearly clean, 1 a codec's harshest."""

        def happens(share: float) -> bool:
            return rng.random() < share

        def downscale(picture: Levels) -> Levels:
            if happens(self.aliased):
                top, left = rng.integers((scale - 1) // 2, scale // 2, 2, endpoint=True)
                return picture[top::scale, left::scale]
            other = happens(self.other_reduction)
            return reduce_at_random(picture, scale, rng) if other else usual(picture, scale)

        if happens(self.clean):
            small = downscale(truth)
            if happens(self.barely_lossy):
                small, _ = self._compress(small, "jpeg", BARELY_LOSSY, rng)
            return small, 0
        height, width, severities = len(truth) // scale, truth.shape[1] // scale, [0.0]
        if happens(self.halftone):
            truth = add_halftone(truth, scale * rng.uniform(*HALFTONE_PITCHES), rng)
            severities.append(UNCODED_SEVERITY)
        if resized := happens(self.earlier_size):
            zoom, kind = rng.uniform(*EARLIER_SIZES), rng.choice(list(Image.Resampling))
            small = resize(
                truth, math.ceil(height * zoom), math.ceil(width * zoom), Image.Resampling(kind)
            )
        else:
            small = downscale(truth)
        for share, change in ((self.blur, _blur), (self.sharpening, _sharpen)):
            if happens(share):
                small = from_pillow(to_pillow(small).filter(change(rng)))
                severities.append(UNCODED_SEVERITY)
        if happens(self.noise):
            levels = rng.uniform(*self.noise_levels)
            grain = rng.uniform(*GRAIN_SIZES) if happens(self.coarse_noise) else 1
            small = add_noise(small, levels / grain**0.5, rng, grain)
            severities += [UNCODED_SEVERITY, min(levels / WORST_NOISE, 1)]
            if not resized and happens(self.only_noise):
                return small, max(severities)
        if happens(max(self.earlier_jpeg, RESIZED_JPEG_SHARE * resized)):
            small, harshness = self._compress(small, "jpeg", self.codecs["jpeg"].settings, rng)
            severities.append(harshness)
        if resized:
            small = resize(small, height, width, Image.Resampling(rng.choice(SMOOTH_FILTERS)))
        small, harshness = self._coded(small, rng)
        return small, max(*severities, harshness)

    def apply_to_frames(
        self, truths: Levels, scale: int, rng: np.random.Generator, usual: Reduction
    ) -> tuple[Levels, float]:
        """As `apply`, for `(T, H, W, C)` frames."""
        if rng.random() < self.other_reduction:
            seed = rng.integers(2**32)  # the same filter for each frame
            small = [reduce_at_random(each, scale, np.random.default_rng(seed)) for each in truths]
        else:
            small = [usual(each, scale) for each in truths]
        frames = np.stack(small)
        return (frames, 0) if rng.random() < self.clean else self._coded(frames, rng)

    def _coded(self, small: Levels, rng: np.random.Generator) -> tuple[Levels, float]:
        draw = rng.random()
        for name, codec in self.codecs.items():
            if (draw := draw - codec.share) < 0:
                return self._compress(small, name, codec.settings, rng)
        return small, 0

    def _compress(
        self, picture: Levels, codec: str, settings: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Levels, float]:
        height, width = picture.shape[-3:-1]
        top, left = (rng.integers(CODEC_BLOCK, size=2) * self.moves_grid).tolist()
        bottom, right = -(top + height) % CODEC_BLOCK, -(left + width) % CODEC_BLOCK
        padded = np.pad(
            picture, ((0, 0), (top, bottom), (left, right), (0, 0))[-picture.ndim :], "symmetric"
        )
        setting = int(rng.integers(min(settings), max(settings), endpoint=True))
        if picture.ndim == 4:
            damaged = compress_frames(padded, codec, setting)
        elif codec == "jpeg":
            damaged = compress_jpeg(padded, setting, rng.random() < FULL_CHROMA_SHARE)
        elif codec == "webp":
            damaged = compress_webp(padded, setting)
        else:
            damaged = compress_video(padded, codec, setting)
        return damaged[..., top : top + height, left : left + width, :], _severity(
            setting, settings
        )


DAMAGES = {
    "none": Damage(),
    "resized": Damage(other_reduction=0.03),
    "light": Damage(
        other_reduction=0.3,
        clean=0.1,
        noise=0.2,
        noise_levels=(1, 7),
        codecs={"jpeg": Codec(0.75, (95, 55)), "h264": Codec(0.15, (18, 32))},
    ),
    "heavy": Damage(
        other_reduction=0.4,
        clean=0.12,
        barely_lossy=0.5,
        blur=0.15,
        noise=0.2,
        noise_levels=(1, 10),
        earlier_jpeg=0.15,
        codecs={
            "jpeg": Codec(0.8, (89, 30)),
            "webp": Codec(0.11, (90, 40)),
            "h264": Codec(0.04, (22, 34)),
        },
    ),
    "harsh": Damage(
        other_reduction=0.4,
        clean=0.12,
        barely_lossy=0.5,
        halftone=0.02,
        earlier_size=0.06,
        blur=0.08,
        sharpening=0.05,
        noise=0.22,
        noise_levels=(3, 30),
        coarse_noise=0.6,
        only_noise=0.15,
        earlier_jpeg=0.1,
        codecs={
            "jpeg": Codec(0.84, (92, 30)),
            "webp": Codec(0.08, (90, 40)),
            "h264": Codec(0.03, (22, 34)),
        },
    ),
    "drawn": Damage(
        aliased=0.25,
        other_reduction=0.4,
        clean=0.08,
        barely_lossy=0.5,
        earlier_size=0.2,
        blur=0.1,
        sharpening=0.08,
        noise=0.15,
        noise_levels=(1, 18),
        coarse_noise=0.35,
        earlier_jpeg=0.08,
        codecs={
            "jpeg": Codec(0.64, (89, 28)),
            "webp": Codec(0.06, (90, 40)),
            "h264": Codec(0.18, (18, 36)),
            "mpeg2video": Codec(0.06, (2, 10)),
        },
    ),
    "video": Damage(
        other_reduction=0.25,
        clean=0.12,
        noise=0.1,
        noise_levels=(1, 4),
        codecs={
            "h264": Codec(0.62, (14, 33)),
            "hevc": Codec(0.15, (16, 33)),
            "mpeg2video": Codec(0.16, (2, 8)),
            "jpeg": Codec(0.07, (95, 60)),
        },
    ),
    "sequences": Damage(
        other_reduction=0.2,
        clean=0.04,
        frames=16,
        codecs={
            "h264": Codec(0.66, (16, 31)),
            "hevc": Codec(0.12, (18, 31)),
            "vp9": Codec(0.1, (20, 44)),
            "mpeg2video": Codec(0.07, (2, 7)),
            "mpeg4": Codec(0.05, (2, 7)),
        },
    ),
}


def jpeg_severity(quality: int) -> float:
    return _severity(quality, DAMAGES["heavy"].codecs["jpeg"].settings)


def add_noise(picture: Levels, levels: float, rng: np.random.Generator, grain: float = 1) -> Levels:
    """Grey or coloured Gaussian noise, whose grains are about `grain` pixels wide."""
    height, width, channels = picture.shape
    shape = (
        int(rng.choice((1, channels, channels))),
        math.ceil(height / grain),
        math.ceil(width / grain),
    )
    planes = [
        np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC))
        for plane in rng.standard_normal(shape, np.float32)
    ]
    return np.asarray((picture + levels * np.dstack(planes)).round().clip(0, 255), np.uint8)


def add_halftone(picture: Levels, pitch: float, rng: np.random.Generator) -> Levels:
    """As a scan shows a print: each ink's dots lie at their own angle, and are partly blurred."""
    angles = rng.choice((0, 15, 45)) + rng.choice((0, 30)) * np.arange(picture.shape[2])
    screens = np.dstack([dot_screen(picture.shape[:2], pitch, angle) for angle in angles])
    printed = np.float32(255) * (picture > 255 * screens)
    return np.asarray(picture + rng.uniform(0.1, 0.5) * (printed - picture) + 0.5, np.uint8)


def _blur(rng: np.random.Generator) -> ImageFilter.Filter:
    return ImageFilter.GaussianBlur(rng.uniform(*BLUR_SIGMAS))


def _sharpen(rng: np.random.Generator) -> ImageFilter.Filter:
    return ImageFilter.UnsharpMask(rng.uniform(*HALO_RADII), int(rng.integers(40, 160)), 0)


def _severity(setting: int, settings: tuple[int, int]) -> float:
    mildest, harshest = settings
    return min(max((setting - mildest) / (harshest - mildest), 0), 1)
