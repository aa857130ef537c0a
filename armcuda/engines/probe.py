"""The fixed picture on which one engine's result is checked against another's."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

PROBE_SIDE = 32


def probe_picture() -> NDArray[np.uint8]:
    """Colour ramps, a bright disc, a dark line, and a corner of texture."""
    y, x = np.indices((PROBE_SIDE, PROBE_SIDE))
    picture = np.stack([40 + 5 * x, 200 - 4 * y, 60 + 2 * (x + y)], 2).astype(np.float64)
    picture[np.hypot(y - 10, x - 11) < 7] = (240, 225, 180)
    picture[np.abs(x + 0.4 * y - 27) < 0.8] = 15
    texture = 35 * np.sin(0.9 * x + 0.05 * y * y) + (x * 37 + y * y * 11) % 17 - 8
    picture += (texture * (y >= 20))[:, :, None]
    return picture.clip(0, 255).astype(np.uint8)
