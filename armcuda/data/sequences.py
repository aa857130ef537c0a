"""Short runs of frames: cut from clips, or made by moving a still picture."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import torch
import torch.nn.functional as F

from armcuda.data.reduction import Levels

SHOTS_PER_CLIP = 8
# The shares of moving pictures that stand still, that turn and zoom, and so on.
STILL_SHARE, TURNING_SHARE, FOREGROUND_SHARE, GRAINY_SHARE = 0.15, 0.35, 0.4, 0.3
SPEEDS = (0.1, 3.0)  # input pixels a frame
TURN_SPREAD = 0.006  # radians, and shares of the size, a frame
GRAIN_LEVELS = (0.5, 3.0)


def read_clips(folder: Path, length: int) -> Iterator[list[Levels]]:
    """A few shots of `length` RGB frames from each video in the folder, evenly spaced."""
    found = False
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            for shot in _shots(path, length):
                found = True
                yield shot
    if not found:
        raise ValueError(f"{folder} holds no video of {length} frames or more")


def _shots(path: Path, length: int) -> Iterator[list[Levels]]:
    try:
        with av.open(path) as container:
            if not container.streams.video:
                raise ValueError(f"{path} holds no video")
            count = sum(packet.size > 0 for packet in container.demux(video=0))
        period, shot = max(count // SHOTS_PER_CLIP, length), []
        with av.open(path) as container:
            for index, frame in enumerate(container.decode(video=0)):
                if index % period >= period - length:
                    shot.append(np.asarray(frame.to_ndarray(format="rgb24"), np.uint8))
                if len(shot) == length:
                    if len({each.shape for each in shot}) == 1:
                        yield shot
                    shot = []
    except av.FFmpegError as error:
        raise ValueError(f"{path} cannot be read as a video: {error.strerror}") from error


def animate(picture: Levels, length: int, scale: int, rng: np.random.Generator) -> Levels:
    """`(length, H, W, C)` frames in which the picture moves, perhaps behind a piece of itself."""
    times = np.arange(length) - length // 2
    if (draw := rng.random()) < STILL_SHARE:
        frames = np.stack([picture] * length)
    elif draw < STILL_SHARE + TURNING_SHARE:
        frames = _turning(picture, _path(times, scale, rng), times, rng)
    else:
        frames = _panning(picture, _path(times, scale, rng))
    if rng.random() < FOREGROUND_SHARE:
        y, x = (np.linspace(-1, 1, side) - rng.uniform(-1, 1) for side in picture.shape[:2])
        disc = np.hypot(y[:, None], x)[:, :, None] < rng.uniform(0.3, 0.8)
        path = _path(times, scale, rng)
        frames = np.where(_panning(disc, path), _panning(picture[::-1, ::-1], path), frames)
    if rng.random() < GRAINY_SHARE:
        grain = rng.standard_normal((*frames.shape[:3], 1), np.float32) * rng.uniform(*GRAIN_LEVELS)
        frames = (frames + grain + 0.5).clip(0, 255).astype(np.uint8)
    return frames


def _path(times: np.ndarray, scale: int, rng: np.random.Generator) -> np.ndarray:
    """Each frame's shift down and across, in true pixels."""
    speed, angle = np.exp(rng.uniform(*np.log(SPEEDS))) * scale, rng.uniform(0, 2 * np.pi)
    return np.outer(times * speed, (np.sin(angle), np.cos(angle)))


def _panning(picture: np.ndarray, path: np.ndarray) -> np.ndarray:
    """By whole pixels, which keeps the picture sharp."""
    shifts, (height, width) = path.round().astype(int), picture.shape[:2]
    margin = np.abs(shifts).max()
    padded = np.pad(picture, [(margin, margin), (margin, margin), (0, 0)], "reflect")
    return np.stack([padded[y : y + height, x : x + width] for y, x in shifts + margin])


def _turning(
    picture: Levels, path: np.ndarray, times: np.ndarray, rng: np.random.Generator
) -> Levels:
    turns = np.exp(times * complex(*rng.normal(0, TURN_SPREAD, 2)))
    down, across = (2 * path / picture.shape[:2]).T
    rows = [[turns.real, -turns.imag, across], [turns.imag, turns.real, down]]
    images = torch.tensor(picture.copy()).permute(2, 0, 1).float().expand(len(times), -1, -1, -1)
    transforms = torch.tensor(np.array(rows), dtype=torch.float32).permute(2, 0, 1)
    grid = F.affine_grid(transforms, list(images.shape), align_corners=False)
    frames = F.grid_sample(images, grid, "bicubic", "reflection", align_corners=False)
    return frames.round_().clamp_(0, 255).byte().permute(0, 2, 3, 1).numpy()
