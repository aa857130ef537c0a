"""The figure and the colours that all plots share. They are drawn without a display."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from armcuda.atomic import written_atomically
from armcuda.data.folders import printable

# A dollar sign in a file's name is not the start of a formula.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.3,
}


@contextmanager
def panels(path: Path, count: int, title: str = "") -> Iterator[list[Axes]]:
    """Axes in rows of up to three, which are then saved in the format of the path's suffix."""
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        columns = 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        figure = Figure((4.4 * columns, 3.4 * rows), layout="constrained")
        if title:
            figure.suptitle(printable(title))
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        with written_atomically(path) as partial:
            figure.savefig(partial, dpi=90)


def branch_styles(widths: tuple[int, ...]) -> list[tuple[str, str]]:
    """Each branch's name and colour: the paper's green, blue, yellow and red, if there are four."""
    names = ["bicubic", *(f"width {width}" for width in widths)]
    colours = ["#2ca02c", "#1f77b4", "#e0b000", "#d62728"]
    if len(widths) + 1 != len(colours):
        colours[1:] = map(to_hex, colormaps["turbo"](np.linspace(0.1, 0.9, len(widths))))
    return list(zip(names, colours, strict=True))
