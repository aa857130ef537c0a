"""Which model an input gets when the user names none."""

from __future__ import annotations

from enum import Enum


class Content(Enum):
    """What is known of an input, in the words that explain its model."""

    UNJUDGED = ""
    CLEAN = "it looks clean"
    DAMAGED = "it looks damaged"
    LOSSY_STILL = "its format is lossy"
    DAMAGED_DRAWING = "it looks like a damaged drawing"
    LOSSY_DRAWING = "it looks drawn, and its format is lossy"
    DATA = "it may be data, so nothing is invented"
    LOSSY_DATA = "it is lossy but may be data, so nothing is invented"
    LOSSY_MOTION = "it is a lossy animation, or video in RGB"
    YUV_VIDEO = "it is video"
    CARTOON = "it looks like a cartoon"


DEFAULT_MODELS = {
    Content.UNJUDGED: "plain",
    Content.CLEAN: "plain",
    Content.DAMAGED: "restore",
    Content.LOSSY_STILL: "restore",
    Content.DAMAGED_DRAWING: "drawn",
    Content.LOSSY_DRAWING: "drawn",
    Content.DATA: "plain",
    Content.LOSSY_DATA: "plain-lossy",
    Content.LOSSY_MOTION: "plain-lossy",
    Content.YUV_VIDEO: "video",
    Content.CARTOON: "drawn",
}
CLEANING_MODEL = "restore"
# The most that any of these has: one `branch=` must serve files that get different models.
DEFAULT_BRANCHES = 4


def default_model(content: Content, scale: float | None, passes_before: int = 0) -> str:
    # A network's result has no compression artefacts, but planes still need a model for planes.
    if passes_before and content is not Content.YUV_VIDEO:
        content = Content.CLEAN
    return CLEANING_MODEL if _is_cleaned(content, scale) else DEFAULT_MODELS[content]


def reason_for(content: Content, scale: float | None) -> str:
    return "scale 1 asks for cleaning" if _is_cleaned(content, scale) else content.value


def _is_cleaned(content: Content, scale: float | None) -> bool:
    return scale == 1 and content not in (Content.DATA, Content.LOSSY_DATA)
