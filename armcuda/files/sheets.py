"""Labelled crops side by side in one picture, for `armcuda compare` and `armcuda eval --save`."""

from __future__ import annotations

import atexit
import html
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pyvips
from PIL import Image, ImageFont

from armcuda.atomic import written_atomically
from armcuda.files.report import printable

GAP, LABEL_MARGIN = 4, 4
FONT = "Aileron, sans 15"
BEHIND_ALPHA = "#c8c8c8"


class Column(NamedTuple):
    label: Sequence[str]  # its lines, which wrap
    crops: Sequence[Image.Image]  # from the top down


def write_sheet(
    path: Path, columns: Sequence[Column], across: int | None = None, narrowest: int = 40
) -> None:
    """Starts a new row after each `across` columns. `narrowest` leaves room for labels."""
    crops = [crop for column in columns for crop in column.crops]
    width = max(narrowest, *(crop.width for crop in crops))
    height, across = max(crop.height for crop in crops), min(across or len(columns), len(columns))
    labels = [_lettering(column.label, width - 2 * LABEL_MARGIN) for column in columns]
    heading = max(label.height for label in labels) + 3 * LABEL_MARGIN
    step = width + GAP, heading + len(columns[0].crops) * (height + GAP)
    rows = -(-len(columns) // across)
    sheet = Image.new("RGB", (across * step[0] - GAP, rows * step[1] - GAP), "white")
    for index, (column, label) in enumerate(zip(columns, labels, strict=True)):
        left, top = index % across * step[0], index // across * step[1]
        sheet.paste("black", (left + LABEL_MARGIN, top + 2 * LABEL_MARGIN), label)
        for row, crop in enumerate(column.crops):
            backed = Image.new("RGBA", crop.size, BEHIND_ALPHA)
            backed.alpha_composite(crop.convert("RGBA"))
            sheet.paste(backed, (left, top + heading + row * (height + GAP)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_atomically(path) as partial:
        sheet.save(partial, lossless=True)


def _lettering(lines: Sequence[str], width: int) -> Image.Image:
    """A mask. Pango finds a font for any script, and shows the code of a letter that has none."""
    text = html.escape("\n".join(map(printable, lines)))
    markup = f'<span insert_hyphens="false">{text}</span>'
    mask = pyvips.Image.text(markup, font=FONT, fontfile=_font(), width=width, wrap="word-char")
    return Image.fromarray(mask.numpy().reshape(mask.height, mask.width))


@cache
def _font() -> str:
    """Pillow's own, as a file: a server may have no fonts at all."""
    path = Path(tempfile.mkdtemp(prefix="armcuda-"), "Aileron.ttf")
    atexit.register(shutil.rmtree, path.parent, ignore_errors=True)
    path.write_bytes(ImageFont.load_default(15).font_bytes)  # type: ignore[union-attr]
    return str(path)
