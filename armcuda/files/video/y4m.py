"""Writes YUV4MPEG2. FFmpeg's muxer, as PyAV sets it up, would lose the pixels' aspect."""

from __future__ import annotations

from collections.abc import Iterable
from typing import BinaryIO

from armcuda import progress
from armcuda.ffmpeg.formats import FULL
from armcuda.files.video.encoding import EncodedFrame, Encoding
from armcuda.files.video.pixels import FrameFormat


def write(file: BinaryIO, frames: Iterable[EncodedFrame], encoding: Encoding) -> int:
    """Y4M has no timestamps, so a frame is repeated to fill a gap. Returns how often."""
    stored, rate = encoding.format, encoding.rate
    header = (
        f"YUV4MPEG2 W{stored.size[0]} H{stored.size[1]} F{rate.numerator}:{rate.denominator} Ip"
        f" A{stored.aspect.numerator}:{stored.aspect.denominator} C{_colour_space(stored)}"
        f" XCOLORRANGE={'FULL' if stored.range == FULL else 'LIMITED'}\n"
    )
    file.write(header.encode())
    written, repeats, last = 0, 0, None

    def repeat_until(time: int, frame: EncodedFrame) -> None:
        nonlocal written, repeats
        while (time - start) * encoding.time_base * rate - written > 0.9:
            progress.report(0)
            file.writelines([b"FRAME\n", frame.data])
            written, repeats = written + 1, repeats + 1

    for frame in frames:
        if last is None:
            start = frame.pts
        else:
            repeat_until(frame.pts, last)
        file.writelines([b"FRAME\n", frame.data])
        file.flush()
        written, last = written + 1, frame
    if last is not None:
        repeat_until(last.pts + last.duration, last)
    return repeats


def _colour_space(stored: FrameFormat) -> str:
    chroma, depth, _ = stored.sampling
    if chroma == "grey":
        return "mono" if depth == 8 else f"mono{depth}"
    if depth > 8:
        return f"{chroma}p{depth}"
    if chroma == "420":
        return {"center": "420jpeg", "topleft": "420paldv"}.get(stored.siting, "420mpeg2")
    return chroma
