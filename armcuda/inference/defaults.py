"""Which model an input gets when the user names none."""

from __future__ import annotations

from enum import Enum


class Content(Enum):
    """What is known of an input's past."""

    CLEAN = "clean"
    LOSSY_STILL = "lossy still"
    LOSSY_MOTION = "lossy motion"  # a lossy animation, or video in RGB
    YUV_VIDEO = "YUV video"
