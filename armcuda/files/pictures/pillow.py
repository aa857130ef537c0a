"""Between Pillow and our rasters. It writes EXIF as given, which libvips does not."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from armcuda.files.pictures import exif
from armcuda.files.pictures.picture import BAND_ROWS, Metadata, Picture, Raster


def from_raster(raster: Raster, *, cmyk: bool = False) -> Image.Image:
    mode = "CMYK" if cmyk else ("L", "LA", "RGB", "RGBA")[raster.shape[2] - 1]
    image = Image.new(mode, (raster.shape[1], len(raster)), None)
    for top in range(0, len(raster), BAND_ROWS):  # Pillow holds Python's lock while it copies
        band: Any = np.ascontiguousarray(raster[top : top + BAND_ROWS])
        image.paste(Image.frombuffer(mode, band.shape[1::-1], band, "raw", mode, 0, 1), (0, top))
    return image


def to_raster(image: Image.Image) -> Raster:
    return np.atleast_3d(np.asarray(image))


def metadata_options(metadata: Metadata, block: bytes | None) -> dict[str, Any]:
    options = {"icc_profile": metadata.icc, "exif": block and exif.PREFIX + block}
    return {name: value for name, value in (options | {"xmp": metadata.xmp}).items() if value}


def save(image: Image.Image, file: BinaryIO, name: str, **options: Any) -> None:
    # Given a descriptor, Pillow writes to it itself and misses a short last write.
    without_descriptor: Any = SimpleNamespace(write=file.write, flush=file.flush)
    image.save(without_descriptor, name, **options)


def save_frames(picture: Picture, file: BinaryIO, name: str, **options: Any) -> None:
    """WebP or AVIF. Holds one frame at a time, where a list of images would hold them all."""
    metadata, count = picture.pages[0].metadata, len(picture.pages)
    options |= metadata_options(metadata, exif.with_resolution(metadata.exif, metadata.resolution))
    images = (
        image if "RGB" in image.mode else image.convert("RGB" + image.mode[1:])
        for image in map(from_raster, picture.frames())
    )
    following = [_Following(images, count - 1)] if count > 1 else []
    save(next(images), file, name, save_all=count > 1, append_images=following, **options)


class _Following:
    """Passes for an image with many frames, which can be visited once and in order."""

    def __init__(self, images: Iterator[Image.Image], count: int) -> None:
        self._images, self._current, self.n_frames = images, Image.Image(), count

    def seek(self, frame: int) -> None:
        if frame >= self.n_frames:
            raise EOFError
        self._current = next(self._images)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current, name)
