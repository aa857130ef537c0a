"""What routing and checks read from an image in host memory: its edge scores and its range."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.images.views import Image
from armcuda.native import finish, instruction_set, thread_count

# In the order of `EdgeOperator` in `csrc/core/edge_score.h`.
OPERATORS = ("laplacian", "sobel", "prewitt", "seamless")


def edge_scores(
    image: Image, patch: int, operator: str, threads: int | None = None
) -> NDArray[np.int32]:
    """`[row, column]` of patches, in 1024ths of a grey level. Takes 1 or 3 channels."""
    code, threads = OPERATORS.index(operator), thread_count(threads)
    return finish(_cpu.scoring(image.native(), patch, code, instruction_set(), threads), share=0)


def value_range(image: Image) -> tuple[float, float]:
    """The lowest and highest sample, alpha included. If any is NaN, so are these."""
    ranges = finish(_cpu.finding_ranges(image.native(), instruction_set()), share=0)
    return float(ranges.min()), float(ranges.max())
