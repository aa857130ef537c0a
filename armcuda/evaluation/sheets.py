"""Chooses the crops of `eval --save`, for judging by eye what PSNR does not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from armcuda.data.folders import Example
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import detail
from armcuda.data.reduction import Levels, resize, to_pillow
from armcuda.evaluation.protocols import Protocol
from armcuda.evaluation.report import label
from armcuda.files.sheets import Column, write_sheet
from armcuda.routing.dial import Dial

CROP = 256  # a side, in pixels of the result
RANKS = (1.0, 0.65, 0.2)  # of a picture's crops by detail: the busiest, a usual and a smooth one


def sheet_path(folder: Path, name: str) -> Path:
    """The picture's own suffix stays, so that `a.png` and `a.jpg` get a sheet each."""
    return folder / f"{name}.sheet.png"


def save_sheet(
    folder: Path, example: Example, protocol: Protocol, inputs: Inputs, dials: Sequence[Dial]
) -> None:
    """A row for each crop: Lanczos, each setting, the teacher if there is one, and the truth."""
    scale = protocol.upscaler.model.scale
    pair = next(replace(inputs, teacher=None).of(example, scale))
    columns = {
        "Lanczos": resize(
            pair.small, len(pair.target), pair.target.shape[1], Image.Resampling.LANCZOS
        )
    }
    columns |= {label(dial): protocol.run(pair.small, dial).result for dial in dials}
    if inputs.teacher:
        columns["teacher"] = inputs.teacher.result(pair.small, scale)
    columns["truth"] = pair.target
    # The paper's protocol leaves out the right and the bottom.
    height, width = np.min([picture.shape[:2] for picture in columns.values()], 0)
    side = int(min(CROP, height, width))
    corners = _telling_corners(pair.target[:height, :width], side)
    drawn = [
        Column([title], [to_pillow(picture[top:, left:][:side, :side]) for top, left in corners])
        for title, picture in columns.items()
    ]
    write_sheet(sheet_path(folder, example.name), drawn)


def _telling_corners(truth: Levels, side: int) -> list[tuple[int, int]]:
    tops, lefts = (range(0, size - side + 1, side) for size in truth.shape[:2])
    corners = sorted(
        ((top, left) for top in tops for left in lefts),
        key=lambda corner: detail(truth[corner[0] :, corner[1] :][:side, :side]),
    )
    return list(dict.fromkeys(corners[round(rank * (len(corners) - 1))] for rank in RANKS))
