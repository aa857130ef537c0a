"""GIF."""

from __future__ import annotations

import io
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import pyvips

from armcuda.files.pictures import vips
from armcuda.files.pictures.picture import Encoding, Metadata, Picture, whole_delays

# Dither hides the steps of a palette, but changes from frame to frame and does not compress.
EFFORT = {"effort": 2, "dither": 0.5}
_SCREEN = 13  # bytes before the global palette
_EXTENSION, _FRAME, _COMMENT, _END = 0x21, 0x2C, 0xFE, 0x3B


def read(data: bytes) -> Picture:
    """Walks every block, as libvips and Pillow take a damaged animation for a shorter one."""
    at, comments = _SCREEN + _palette_size(data[10]), []
    while at < len(data) and data[at] != _END:
        if data[at] not in (_EXTENSION, _FRAME):
            raise SyntaxError(f"its frames break off at byte {at}")
        is_comment, pieces = data[at] == _EXTENSION and data[at + 1] == _COMMENT, []
        at += 2 if data[at] == _EXTENSION else 11 + _palette_size(data[at + 9])
        while size := data[at]:
            pieces += [data[at + 1 : at + 1 + size]] if is_comment else []
            at += size + 1
        at += 1
        comments += [b"".join(pieces)] if pieces else []
    pages, animation = vips.read_header("gif", data, Metadata(comments=tuple(comments)))
    height = pages[0].size.height
    return Picture(
        pages, lambda: vips.frames_of(vips.load("gif", data, n=-1), height), False, animation
    )


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    page, animation = picture.pages[0], picture.animation
    (width, height), bands = page.size, page.colours + page.alpha
    # libvips takes an animation as one tall picture, which need not fit in memory.
    on_disk = animation and hasattr(file, "name")
    with (
        TemporaryFile(prefix=".armcuda-", dir=Path(file.name).parent)
        if on_disk
        else io.BytesIO() as spool
    ):
        spool.writelines(np.ascontiguousarray(frame).data for frame in picture.frames())
        spool.flush()
        rows = spool.getvalue() if isinstance(spool, io.BytesIO) else np.memmap(spool, mode="r")
        tall = pyvips.Image.new_from_memory(
            rows, width, height * len(picture.pages), bands, "uchar"
        )
        tall = tall.copy(interpretation="b-w" if page.colours == 1 else "srgb")
        vips.with_fields(tall, page_height=height, loop=animation.plays if animation else 1)
        if animation:
            vips.with_fields(tall, delay=[10 * n for n in whole_delays(animation.delays, 100)])
        np.empty(16 * page.size.area, np.uint8)  # a MemoryError, where libvips would abort
        with vips.pool.in_use():
            coded = tall.gifsave_buffer(keep_duplicate_frames=True, **EFFORT)
    # Comments go before the first frame, where readers look for them.
    header = _SCREEN + _palette_size(coded[10])
    if coded[header : header + 2] == b"\x21\xff":
        header += 19  # the loop count must come first
    file.write(coded[:header])
    for comment in page.metadata.comments:
        pieces = [comment[at : at + 255] for at in range(0, len(comment), 255)]
        file.write(b"\x21\xfe" + b"".join(bytes([len(p)]) + p for p in pieces) + b"\0")
    file.write(memoryview(coded)[header:])


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
