"""Which model an input gets when the user names none."""

from __future__ import annotations

from enum import Enum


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


def after_a_pass(content: Content) -> Content:
    """A network's result has no marks of compression. Planes still need a model for planes."""
    return content if content is Content.YUV_VIDEO else Content.CLEAN
