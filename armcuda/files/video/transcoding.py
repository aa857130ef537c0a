"""Decodes, enlarges and encodes a film, each on a thread of its own."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import av

from armcuda.ffmpeg import Frame
from armcuda.files import overlap
from armcuda.files.enlarging import Enlarge, Enlarger
from armcuda.files.video.encoding import EncodedFrame, Encoding
from armcuda.files.video.frames import Frames
from armcuda.files.video.pieces import END, Pieces
from armcuda.files.video.source import explaining_read_errors
from armcuda.pipeline import Pipeline

# A piece has at least this many seconds, and on average at least this many frames. With the frames
# under way, a kill then loses less than ten seconds of an ordinary film.
SECONDS, FRAMES = 8, 64


class _PieceEnd(NamedTuple):
    """Follows the last frame of a piece through the stages."""

    number: int
    following: int


class Transcoder:
    def __init__(
        self,
        frames: Frames,
        pipeline: Pipeline,
        encoding: Encoding,
        enlarger: Enlarger,
        has_deadline: bool,
    ) -> None:
        self._frames, self._encoding, self._enlarger = frames, encoding, enlarger
        self._pipeline, self._has_deadline = pipeline, has_deadline
        self._piece_seconds = max(SECONDS, math.ceil(FRAMES * frames.mean_step))
        self._enlarged_format = replace(frames.format, size=pipeline.sizing.result)

    def whole(self) -> Iterator[EncodedFrame]:
        """In one go, for a pipe."""
        with overlap.ahead(self._enlarged(self._decoded())) as enlarged:
            yield from self._encoding.encode(enlarged, self._enlarged_format)

    def make(self, pieces: Pieces) -> None:
        """One pass over the film, making each piece that nobody else has."""
        try:
            with overlap.ahead(self._enlarged(self._claimed(pieces))) as items:
                for number in items:
                    ends: list[_PieceEnd] = []
                    frames = _until_the_end_of_a_piece(items, ends)
                    pieces.write(number, self._encoding.encode(frames, self._enlarged_format))
                    pieces.finish(*ends[0])
        finally:
            pieces.release()

    def enlarge_first_frame(self) -> None:
        """The map of branches is made from the first frame that the enlarger sees."""
        with explaining_read_errors(), self._frames.read() as frames:
            if (first := next(frames, None)) is not None:
                self._start()(first)

    def _decoded(self) -> Generator[Frame, None, None]:
        with explaining_read_errors(), self._frames.read() as frames:
            yield from self._watched(frames, is_from_the_start=True)

    def _claimed(self, pieces: Pieces) -> Generator[int | Frame | _PieceEnd, None, None]:
        """For each piece that this process gets: its number, its frames and its end."""
        with explaining_read_errors(), self._frames.read() as frames:
            claimed, has_begun = self._claim(pieces, 0), False
            for frame in self._watched(frames, claimed == 0) if claimed != END else ():
                number = max(
                    (frame.pts * frame.time_base - self._frames.start) // self._piece_seconds, 0
                )
                if claimed == 0 and not has_begun and number > 0:
                    # Nothing is in the first piece, but the chain of pieces must start there.
                    yield from (0, _PieceEnd(0, number))
                    claimed = self._claim(pieces, number)
                elif number > claimed:
                    if has_begun:
                        yield _PieceEnd(claimed, number)
                    else:
                        pieces.release(claimed)  # it has no frames
                    claimed, has_begun = self._claim(pieces, number), False
                if claimed == END:
                    return
                if number == claimed:
                    yield from [frame] if has_begun else [number, frame]
                    has_begun = True
            if has_begun:
                yield _PieceEnd(claimed, END)

    def _claim(self, pieces: Pieces, first: int) -> int:
        claimed = pieces.claim(first)
        if claimed > first:
            self._frames.skip_to(self._frames.start + claimed * self._piece_seconds)
            for _ in range(round((claimed - first) * self._piece_seconds / self._frames.mean_step)):
                self._enlarger.frame_done()
        return claimed

    def _watched(self, frames: Iterator[Frame], is_from_the_start: bool) -> Iterator[Frame]:
        frame = None
        for frame in frames:
            yield frame
        if frame is None and is_from_the_start:
            raise ValueError("it has no frame in the time asked for")

    def _enlarged(self, decoded: Generator[Frame, None, None]) -> Generator[Frame, None, None]:
        """The decoding thread is started from this one, so that stopping this one stops both."""
        enlarge = None
        with overlap.ahead(decoded) as items:
            for item in items:
                if isinstance(item, av.VideoFrame):
                    enlarge = enlarge or self._start()
                    yield enlarge(item)
                    self._enlarger.frame_done()
                    continue
                # A stream remembers earlier frames, so each piece gets a new one. A deadline is
                # never repeatable, and would have to learn the machine's speed again.
                enlarge = enlarge if self._has_deadline else None
                yield item

    def _start(self) -> Enlarge:
        return self._enlarger.start(self._pipeline, moving=True)


def _until_the_end_of_a_piece(items: Iterator[Frame], ends: list[_PieceEnd]) -> Iterator[Frame]:
    for item in items:
        if isinstance(item, _PieceEnd):
            ends.append(item)
            return
        yield item
