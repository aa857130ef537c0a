"""How long a format takes to write. For PNG and films that is more than the network takes."""

from __future__ import annotations

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from armcuda.files.api import upscale_file
from armcuda.files.formats import SUFFIXES
from armcuda.images.size import Size
from armcuda.images.tiles import Rectangle
from armcuda.page.subjects import Subject

PICTURE_SAMPLE, FILM_SAMPLE, FILM_FRAMES = Size(1024, 768), Size(512, 288), 24


def seconds_per_pixel(subject: Subject, result: Size, wanted: str, folder: Path) -> float:
    """Times the command's own writer on the middle of the subject, enlarged by Lanczos."""
    width, height = map(min, FILM_SAMPLE if subject.rate else PICTURE_SAMPLE, result)
    left, top = (result.width - width) // 2, (result.height - height) // 2
    box = Rectangle(left, top, left + width, top + height)
    sample = Image.fromarray(subject.lanczos(result, box))
    with TemporaryDirectory(dir=folder) as name:
        source = Path(name, "sample.y4m" if subject.rate else "sample.tga")
        _write_film(source, sample) if subject.rate else sample.save(source)
        start = time.perf_counter()
        output = Path(name, f"result{SUFFIXES[wanted][0]}")
        upscale_file(source, output, model="nearest", scale=1)
        return (time.perf_counter() - start) / box.size.area / (FILM_FRAMES if subject.rate else 1)


def _write_film(path: Path, picture: Image.Image) -> None:
    """The picture turns slowly, as an encoder has no work with one that stands still."""
    import av

    with av.open(path, "w") as film:
        track = film.add_stream("wrapped_avframe", 24, width=picture.width, height=picture.height)
        for index in range(FILM_FRAMES):
            turned = picture.rotate(index / 2, Image.Resampling.BILINEAR)
            film.mux(track.encode(av.VideoFrame.from_image(turned)))
