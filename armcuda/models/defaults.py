"""Which model an input gets when the user names none."""

from __future__ import annotations

from enum import Enum
from typing import Any

from armcuda.images.adapters import is_frame
from armcuda.images.pil import is_pil_image, was_lossy


class Content(Enum):
    """What is known of an input's past."""

    CLEAN = "clean"
    LOSSY_STILL = "lossy still"
    LOSSY_MOTION = "lossy motion"  # a lossy animation, or video in RGB
    YUV_VIDEO = "YUV video"


DEFAULT_MODELS = {
    Content.CLEAN: "plain",
    Content.LOSSY_STILL: "restore",
    Content.LOSSY_MOTION: "plain-lossy",
    Content.YUV_VIDEO: "video",
}
CLEANING_MODEL = "restore"  # whatever the content, scale 1 asks for cleaning
# The most that any of these has: one `branch=` must serve files that get different models.
DEFAULT_BRANCHES = 4


def default_model(content: Content, scale: float | None, passes_before: int = 0) -> str:
    # A network's result has no compression artefacts, but planes still need a model for planes.
    if passes_before and content is not Content.YUV_VIDEO:
        content = Content.CLEAN
    return CLEANING_MODEL if scale == 1 else DEFAULT_MODELS[content]


def content_of(image: Any, moving: bool) -> Content:
    if is_frame(image):
        return Content.LOSSY_MOTION if image.format.is_rgb else Content.YUV_VIDEO
    if is_pil_image(image) and was_lossy(image):
        return Content.LOSSY_MOTION if moving else Content.LOSSY_STILL
    return Content.CLEAN
