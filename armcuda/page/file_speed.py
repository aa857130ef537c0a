"""Times the command on a small sample, as for PNG and films writing takes most of its time."""

from __future__ import annotations

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from armcuda.files.batch import Batch
from armcuda.files.formats import SUFFIXES
from armcuda.files.ranks import Rank
from armcuda.files.report import Report
from armcuda.files.settings import Settings
from armcuda.images.size import Size
from armcuda.page.subjects import Subject

SAMPLE, TINY_SAMPLE = Size(1536, 864), Size(32, 32)  # of the result
FILM_SECONDS = 1


class _Strict(Report):
    """What a sample lacks is of no interest."""

    def note(self, source: Path, text: str) -> None:
        pass

    def fail(self, source: Path, error: BaseException) -> None:
        raise ValueError(str(error))


def _upscale(source: Path, output: Path, **options: Any) -> Path:
    Batch([source], output, Settings(**options), _Strict(), Rank()).run()
    return output


def seconds_per_frame(
    path: Path, subject: Subject, result: Size, wanted: str, folder: Path
) -> float:
    """With interpolation for a picture, and with `video` for a film."""
    scale = max(result.height / subject.size.height, 1)
    with TemporaryDirectory(dir=folder) as name:

        def timed(size: Size) -> tuple[float, float]:
            """Seconds, and pixels written."""
            size = Size(*(max(round(side / scale), 2) for side in map(min, size, result)))
            sample, frames = _sample(path, subject, size, Path(name))
            output, start = Path(name, "result" + SUFFIXES[wanted][0]), time.perf_counter()
            model, branch = ("video", None) if subject.rate else ("plain", 0)
            _upscale(sample, output, model=model, branch=branch, scale=scale)
            return time.perf_counter() - start, size.area * scale**2 * frames

        # Starting a run, the first above all, takes a time that must not be multiplied.
        fixed = min(timed(TINY_SAMPLE)[0] for _ in range(2))
        seconds, pixels = timed(SAMPLE)
    return max(seconds - fixed, seconds / 10) * result.area / pixels


def _sample(path: Path, subject: Subject, size: Size, folder: Path) -> tuple[Path, float]:
    """A file with the middle of the subject, and its number of frames."""
    if not subject.rate:
        left, top = ((whole - part) // 2 for whole, part in zip(subject.size, size, strict=True))
        crop = subject.pixels[top:, left:][: size.height, : size.width]
        Image.fromarray(subject.shown(crop)).save(folder / "sample.tga")
        return folder / "sample.tga", 1
    frames = min(float(FILM_SECONDS * subject.rate), subject.frames)
    return _upscale(
        path,
        folder / "sample.y4m",
        model="nearest",
        scale=1,
        filter=f"crop='min({size.width},iw)':'min({size.height},ih)'",
        start=(subject.frames - frames) / 2 / subject.rate,
        duration=FILM_SECONDS,
        drop_tracks=True,
    ), frames
