"""The check of a device's result against the CPU's, before a model is trusted there."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A sound engine in fp16 reaches about 60 dB. Leaving out the network altogether gives about 30.
LEAST_PSNR = 48


def disagreement(result: NDArray[Any], expected: NDArray[Any]) -> str | None:
    """What is wrong with a result, if anything. White is 1."""
    error = np.mean(np.square(result.clip(0, 1) - expected.clip(0, 1)))
    if error <= 10 ** (-LEAST_PSNR / 10):
        return None
    return "holds NaN" if np.isnan(error) else f"agrees to only {-10 * np.log10(error):.0f} dB"
