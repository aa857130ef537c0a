"""Finds out what an input holds, from its format and from its pixels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from armcuda.images import views
from armcuda.images.adapters import is_frame
from armcuda.images.pil import PilAdapter, holds_data, is_pil_image, was_lossy
from armcuda.images.size import Size
from armcuda.images.views import Pixels
from armcuda.judge import FILM_MARGIN, judge_frames
from armcuda.models.defaults import Content

JUDGED_IMAGES = 8  # of a batch or a film
JUDGED_ROWS = 64  # in which floats must be whole levels of 8 bits


def still_content(pictures: Iterable[Pixels], lossy: bool) -> Content:
    """One verdict for `(H, W, C)` arrays of bytes: grey or RGB, and then perhaps alpha."""
    damaged, drawn = judge_frames(pictures)
    if lossy:
        return Content.LOSSY_DRAWING if drawn else Content.LOSSY_STILL
    if damaged:
        return Content.DAMAGED_DRAWING if drawn else Content.DAMAGED
    return Content.CLEAN


def data_content(lossy: bool) -> Content:
    """For more than 8 bits, floats, and scientific or geographic pictures."""
    return Content.LOSSY_DATA if lossy else Content.DATA


def is_cartoon(frames: Iterable[Pixels]) -> bool:
    return judge_frames(frames, FILM_MARGIN).drawn


def declared_content(image: Any) -> Content:
    """Without a look at the pixels, as for the frames of a stream."""
    if is_frame(image):
        return Content.LOSSY_MOTION if image.format.is_rgb else Content.YUV_VIDEO
    return Content.LOSSY_MOTION if is_pil_image(image) and was_lossy(image) else Content.UNJUDGED


def judged_content(image: Any, bgr: bool) -> Content:
    """Of a PIL image, an array or a tensor. A batch gets one verdict."""
    if is_pil_image(image):
        if holds_data(image):
            return data_content(was_lossy(image))
        pixels = PilAdapter(Size(*image.size)).first_part(image).pixels
        return still_content([pixels], was_lossy(image))
    count = len(image) if image.ndim == 4 else 1
    chosen = range(0, count, -(-count // JUDGED_IMAGES) or 1)
    pictures = [_as_bytes(views.image_at(image, index, bgr).pixels, bgr) for index in chosen]
    if not pictures or any(picture is None for picture in pictures):
        return Content.DATA
    return still_content(pictures, lossy=False)


def _as_bytes(pixels: Pixels, bgr: bool) -> Pixels | None:
    """None if they hold more than 8 bits. Floats that were made from bytes do not."""
    if views.sample_type(pixels) == "uint16":
        return None
    if views.sample_type(pixels) != "uint8":
        xp, is_tensor = views.array_library(pixels), views.is_tensor(pixels)
        tolerance = 255 * max(float(xp.finfo(pixels.dtype).eps), 1e-6)
        levels = views.to_host(pixels.detach().float() if is_tensor else pixels) * np.float32(255)
        rows = levels[:: -(-len(levels) // JUDGED_ROWS)]
        if not (np.abs(rows - rows.round()) <= tolerance).all():
            return None
        pixels = np.nan_to_num(levels + 0.5).clip(0, 255).astype(np.uint8)
    pixels = views.to_host(pixels)
    return pixels[:, :, [2, 1, 0, 3][: pixels.shape[2]]] if bgr and pixels.shape[2] > 2 else pixels
