"""All that differs between PyAV 18, the last for Python 3.11, and PyAV 19."""

from __future__ import annotations

import re
import struct
from fractions import Fraction
from typing import Any

import av

from armcuda.ffmpeg import Container, Frame, Stream, log
from armcuda.ffmpeg.filtering import showinfo_fields

_IS_18 = av.__version__.startswith("18.")
_SITINGS = ("unspecified", "left", "center", "topleft", "top", "bottomleft", "bottom")


def open_container(file: Any, mode: Any, format: str | None = None, **options: Any) -> Container:
    """Tags that are not UTF-8 keep their bytes."""
    errors: dict[str, Any] = {"metadata_errors": "surrogateescape"} if _IS_18 else {}
    return av.open(file, mode, format, **options, **errors)


def fraction(rational: Any) -> Fraction:
    """PyAV 19 has its own type, without `//` or `round`. An unset value is 0."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def chroma_siting(frame: Frame) -> str:
    """Without a tag, chroma is where players look for it: JPEG's in the centre, else left."""
    tagged = showinfo_fields(frame)["cl"] if _IS_18 else _SITINGS[frame.chroma_location]
    untagged = "center" if "yuvj" in frame.format.name else "left"
    return untagged if tagged == "unspecified" else tagged


def container_crop(container: Container, stream: Stream) -> tuple[int, ...]:
    """MOV's clean aperture or Matroska's PixelCrop, at the left, right, top and bottom."""
    if not _IS_18:
        data = stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
        top, bottom, left, right = struct.unpack("<4I", data)
        return left, right, top, bottom
    with log.captured():
        listing = container.dumps_format()
    own_lines = rf"^  Stream #0:{stream.index}\b.*\n(?:    .*\n)*?"
    found = re.search(own_lines + r" {6}Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)$", listing, re.M)
    return tuple(map(int, found.groups())) if found else (0, 0, 0, 0)


def is_duration_estimated(container: Container, opening_log: str) -> bool:
    if _IS_18:
        return "Estimating duration from bitrate" in opening_log
    return bool(container.duration_estimation_method == "bitrate")
