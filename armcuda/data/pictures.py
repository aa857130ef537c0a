"""A picture file as a data set wants it: its first frame, upright and on white, in 8-bit RGB."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from armcuda.files import formats
from armcuda.files.pictures import profiles
from armcuda.files.pictures.picture import CMYK
from armcuda.files.pictures.reading import read_picture
from armcuda.images.views import check_output_size

# `upscale` refuses these, as Pillow reads their deep colour as 8 bits. That suffices here.
_SHALLOW_SUFFIXES = (".ppm", ".pgm", ".jp2")


def read_rgb(path: str | Path) -> NDArray[np.uint8]:
    """Only inks go through their profile. A bad file is a ValueError or an OSError."""
    path = Path(path)
    kind = "shallow" if path.suffix.lower() in _SHALLOW_SUFFIXES else formats.identify(path)
    if kind == formats.VIDEO:
        raise ValueError("it is a video")
    picture = read_picture(path, kind)
    page = picture.pages[0]
    check_output_size(*page.size[::-1])
    raster = page.upright(next(picture.frames()))
    if page.colours == CMYK:
        raster = profiles.to_srgb(raster, page, profiles.profile_of(page))
    colours = min(page.colours, 3)
    if page.bits > 8 or page.alpha:
        levels = raster / np.float32({8: 255, 32: 1}.get(page.bits, 65535))
        if not -0.5 <= levels.min() <= levels.max() <= 1.5:
            raise ValueError("its samples are neither 16-bit nor floats in [0, 1]")
        ink = levels[:, :, :colours] if page.white_is_zero else 1 - levels[:, :, :colours]
        ink *= levels[:, :, colours, None] if page.alpha else 1
        raster = (255 * (1 - ink)).round().clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(raster[:, :, :3] if colours == 3 else raster[:, :, [0, 0, 0]])
