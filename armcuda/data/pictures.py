"""A picture file as a data set wants it: its first frame, upright and on white, in 8-bit RGB."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from armcuda.files.pictures.still import read_still, to_bytes


def read_rgb(path: str | Path) -> NDArray[np.uint8]:
    """Only inks go through their profile. A bad file is a ValueError or an OSError."""
    still = read_still(Path(path))
    if still.stretched:
        raise ValueError("its samples are neither 16-bit nor floats in [0, 1]")
    pixels = to_bytes(still.pixels)
    if still.page.alpha:
        ink = (255 - pixels[:, :, :-1]) * (pixels[:, :, -1:] / np.float32(255))
        pixels = (255.5 - ink).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
