"""WebP."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO

from armcuda.files.pictures import pillow, vips
from armcuda.files.pictures.picture import Picture, whole_delays

DEFAULT_QUALITY = 92
LOSSLESS = 100


def read(data: bytes) -> Picture:
    at = 12  # no library says whether a chunk is lossy
    while at + 8 <= len(data) and data[at : at + 4] != b"VP8 ":
        kind, size = struct.unpack_from("<4sI", data, at)
        at += 8 + (16 if kind == b"ANMF" else size + size % 2)  # a frame holds chunks
    return vips.read_frames("webp", data, lossy=at + 8 <= len(data))


def write(picture: Picture, file: BinaryIO, quality: int | None) -> None:
    options: dict[str, Any] = {"quality": quality or DEFAULT_QUALITY, "method": 2}
    if quality == LOSSLESS:
        options = {"lossless": True, "quality": 0, "method": 0}  # here both are effort
    if animation := picture.animation:
        options |= {"duration": whole_delays(animation.delays, 1000)}
        options |= {"loop": min(animation.plays, 65535)}
    pillow.save_frames(picture, file, "WEBP", exact=True, **options)  # exact: with hidden colour
