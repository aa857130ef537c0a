"""GIF."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvips

from armcuda.atomic import partial_file
from armcuda.files.pictures import vips
from armcuda.files.pictures.picture import Metadata, Picture, whole_delays

# Dither hides the steps of a palette, but changes from frame to frame and does not compress.
EFFORT = {"effort": 2, "dither": 0.5}
_SCREEN = 13  # bytes before the global palette
_EXTENSION, _FRAME, _COMMENT = 0x21, 0x2C, 0xFE


def read(path: Path) -> Picture:
    picture = vips.read_frames("gif", path, lossy=False)
    page = replace(picture.pages[0], metadata=Metadata(comments=_comments(path.read_bytes())))
    return replace(picture, pages=[page] * len(picture.pages))


def write(picture: Picture, path: Path, quality: int | None) -> None:
    page, animation = picture.pages[0], picture.animation
    width, height = page.size
    # libvips takes an animation as one tall picture, which need not fit in memory.
    with partial_file(path) as spool:
        with spool.open("wb") as file:
            for frame in picture.frames():
                file.write(np.ascontiguousarray(frame).data)
        bands = page.colours + page.alpha
        tall = pyvips.Image.rawload(bytes(spool), width, height * len(picture.pages), bands)
        tall = tall.copy(interpretation="b-w" if page.colours == 1 else "srgb")
        vips.with_fields(tall, page_height=height, loop=animation.plays if animation else 1)
        if animation:
            vips.with_fields(tall, delay=[10 * n for n in whole_delays(animation.delays, 100)])
        coded = tall.gifsave_buffer(keep_duplicate_frames=True, **EFFORT)
    # Comments go before the first frame, where readers look for them.
    header = _SCREEN + _palette_size(coded[10])
    if coded[header : header + 2] == b"\x21\xff":
        header += 19  # the loop count must come first
    with path.open("wb") as file:
        file.write(coded[:header])
        for comment in page.metadata.comments:
            pieces = [comment[at : at + 255] for at in range(0, len(comment), 255)]
            file.write(b"\x21\xfe" + b"".join(bytes([len(p)]) + p for p in pieces) + b"\0")
        file.write(memoryview(coded)[header:])


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _comments(data: bytes) -> tuple[bytes, ...]:
    """Walks every block, as libvips takes a cut animation for a shorter one."""
    at, comments = _SCREEN + _palette_size(data[10]), []
    try:
        while at < len(data) and data[at] in (_EXTENSION, _FRAME):
            is_comment = data[at] == _EXTENSION and data[at + 1] == _COMMENT
            at += 2 if data[at] == _EXTENSION else 11 + _palette_size(data[at + 9])
            pieces = []
            while size := data[at]:
                if is_comment:
                    pieces.append(data[at + 1 : at + 1 + size])
                at += size + 1
            at += 1
            if pieces:
                comments.append(b"".join(pieces))
    except IndexError:
        raise EOFError("it is cut short") from None
    return tuple(comments)
