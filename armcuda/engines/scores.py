"""Edge scores of an image on any device."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from armcuda.images import scores
from armcuda.images.views import Image, is_tensor


def edge_scores(
    image: Image, patch: int, operator: str, threads: int | None = None
) -> NDArray[np.int32]:
    """Each patch's score, in `SCORE_UNIT`s, on the host."""
    if is_tensor(image.pixels):
        if image.pixels.is_cuda:
            from armcuda.engines.cuda import scores as cuda

            if cuda.runs_on(image.pixels.device):
                return cuda.edge_scores(image, patch, operator)
        image = Image(image.pixels.detach().cpu(), image.bgr)
    return scores.edge_scores(image, patch, operator, threads)
