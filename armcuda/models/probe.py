"""The fixed picture that models and devices are tried on, and what its enlargement reveals."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import NDArray

from armcuda.models.importing.errors import RefusedError
from armcuda.networks.program import Floats

PROBE_SIDE = 32
# Drifts, as shares of white. Trained upscalers stay under 0.02, and a flat grey result has 0.15.
FAITHFUL_DRIFT, UNRELATED_DRIFT, WILD_DRIFT = 0.025, 0.1, 1.0
WILD_CONTRAST = 1.7
BLOCK = 4


def probe_picture() -> NDArray[np.uint8]:
    """Colour ramps, a bright disc, a dark line, and a corner of texture."""
    y, x = np.indices((PROBE_SIDE, PROBE_SIDE))
    picture = np.stack([40 + 5 * x, 200 - 4 * y, 60 + 2 * (x + y)], 2).astype(np.float64)
    picture[np.hypot(y - 10, x - 11) < 7] = (240, 225, 180)
    picture[np.abs(x + 0.4 * y - 27) < 0.8] = 15
    texture = 35 * np.sin(0.9 * x + 0.05 * y * y) + (x * 37 + y * y * 11) % 17 - 8
    picture += (texture * (y >= 20))[:, :, None]
    return picture.clip(0, 255).astype(np.uint8)


def probe_planes(channels: int, shape: tuple[int, int] = (PROBE_SIDE, PROBE_SIDE)) -> Floats:
    """The picture as `(C, H, W)` floats, mirrored out to any size."""
    planes = probe_picture().transpose(2, 0, 1)[:channels] / np.float32(255)
    margins = [(0, 0), *((0, max(side - PROBE_SIDE, 0)) for side in shape)]
    return np.ascontiguousarray(np.pad(planes, margins, "symmetric")[:, : shape[0], : shape[1]])


class Likeness:
    """Compares a result with its source by blocks, so sharpening and denoising do not count."""

    def __init__(self, source: Floats, result: Floats) -> None:
        self._scale = result.shape[1] // source.shape[1]
        block = min(BLOCK, *source.shape[1:])
        self._source = _block_means(source, block)
        self._result = _block_means(result, block * self._scale)

    def drift(self, added_sources: int = 0) -> float:
        """The median, as some sound networks turn a highlight into noise."""
        errors = np.abs(self._result + (added_sources - 1) * self._source)
        return float(np.median(np.nan_to_num(errors, nan=np.inf)))

    @property
    def is_correction(self) -> bool:
        """Whether the network makes only what must be added to the source, enlarged by nearest."""
        return self._scale > 1 and self.drift(1) < FAITHFUL_DRIFT

    def check(self, name: str) -> None:
        """An unrelated result is only warned of: it is right for a network not yet trained."""
        if self.drift() > WILD_DRIFT or (self._scale > 1 and self._contrast() > WILD_CONTRAST):
            low, high = np.quantile(self._result, [0.05, 0.95])
            raise RefusedError(
                f"it turns a test picture into values from {low:.3g} to {high:.3g}, but a model "
                "must take and give 0 to 1"
            )
        if self._scale > 1 and self.drift() > UNRELATED_DRIFT:
            warnings.warn(
                f"{name} does not enlarge a test picture, but makes something unlike it: the model "
                "may be untrained, or expect other input than RGB from 0 to 1",
                stacklevel=2,
            )

    def _contrast(self) -> float:
        """How many times the source's the result has, or 0 if it is no copy of the source."""
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(self._source, self._result)[0, 1]
        return float(self._result.std() / self._source.std()) if correlation > 0.98 else 0.0


def _block_means(planes: Floats, side: int) -> NDArray[np.float64]:
    channels, rows, columns = len(planes), planes.shape[1] // side, planes.shape[2] // side
    blocks = planes[:, : rows * side, : columns * side].reshape(channels, rows, side, columns, side)
    with np.errstate(all="ignore"):
        return np.asarray(blocks.mean((2, 4), np.float64)).ravel()
