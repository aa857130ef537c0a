"""WebP."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import ImageSequence
from PIL.WebPImagePlugin import WebPImageFile

from armcuda.files.pictures import pillow, vips
from armcuda.files.pictures.picture import LOSSLESS, Encoding, Picture, Raster, whole_delays

DEFAULT_QUALITY = 92
_FLAGS, _HAS_ALPHA = 20, 0x10  # in the VP8X chunk


def read(data: bytes) -> Picture:
    """libwebp skips a zeroed stretch as unknown chunks, and does not say what is lossy."""
    at, kinds = 12, set()
    while at < 8 + int.from_bytes(data[4:8], "little"):
        kind, size = struct.unpack_from("<4sI", data, at)
        if 0 in kind:
            raise SyntaxError(f"its chunks break off at byte {at}")
        kinds.add(kind)
        at += 8 + (16 if kind == b"ANMF" else size + size % 2)  # a frame holds chunks
    pages, animation = vips.read_header("webp", data)
    if animation and pages[0].alpha:  # Pillow goes by this flag, even where frames leave gaps
        data = data[:_FLAGS] + bytes([data[_FLAGS] | _HAS_ALPHA]) + data[_FLAGS + 1 :]

    def frames() -> Iterator[Raster]:
        # libvips would decode on its own threads, which do not survive a fork.
        for frame in ImageSequence.Iterator(WebPImageFile(io.BytesIO(data))):
            yield pillow.to_raster(frame.convert("RGBA" if pages[0].alpha else "RGB"))

    return Picture(pages, frames, b"VP8 " in kinds, animation)


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    options: dict[str, Any] = {"quality": encoding.quality or DEFAULT_QUALITY, "method": 2}
    if encoding.quality == LOSSLESS:
        options = {"lossless": True, "quality": 0, "method": 0}  # here both are effort
    if animation := picture.animation:
        options |= {"duration": whole_delays(animation.delays, 1000)}
        options |= {"loop": min(animation.plays, 65535)}
    pillow.save_frames(picture, file, "WEBP", exact=True, **options)  # exact: with hidden colour
