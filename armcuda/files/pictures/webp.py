"""WebP."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO

from armcuda.files.pictures import pillow, vips
from armcuda.files.pictures.picture import LOSSLESS, Encoding, Picture, whole_delays

DEFAULT_QUALITY = 92


def read(data: bytes) -> Picture:
    """libwebp skips a zeroed stretch as unknown chunks, and does not say what is lossy."""
    at, kinds = 12, set()
    while at < 8 + int.from_bytes(data[4:8], "little"):
        kind, size = struct.unpack_from("<4sI", data, at)
        if 0 in kind:
            raise SyntaxError(f"its chunks break off at byte {at}")
        kinds.add(kind)
        at += 8 + (16 if kind == b"ANMF" else size + size % 2)  # a frame holds chunks
    return vips.read_frames("webp", data, lossy=b"VP8 " in kinds)


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    options: dict[str, Any] = {"quality": encoding.quality or DEFAULT_QUALITY, "method": 2}
    if encoding.quality == LOSSLESS:
        options = {"lossless": True, "quality": 0, "method": 0}  # here both are effort
    if animation := picture.animation:
        options |= {"duration": whole_delays(animation.delays, 1000)}
        options |= {"loop": min(animation.plays, 65535)}
    pillow.save_frames(picture, file, "WEBP", exact=True, **options)  # exact: with hidden colour
