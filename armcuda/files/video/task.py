"""One video, from its header to its result."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from armcuda.atomic import naming_a_full_disk
from armcuda.ffmpeg import log
from armcuda.files.enlarging import Enlarger
from armcuda.files.ledger import source_stamp
from armcuda.files.settings import Settings
from armcuda.files.video import tags, y4m
from armcuda.files.video.choosing import Chooser
from armcuda.files.video.encoding import Coded
from armcuda.files.video.frames import Frames
from armcuda.files.video.making import Maker
from armcuda.files.video.pieces import Pieces
from armcuda.files.video.source import (
    DamageError,
    Pipe,
    describe,
    explaining_read_errors,
    is_cover,
    opened,
)
from armcuda.files.video.survey import Survey, survey
from armcuda.files.video.timeline import Window
from armcuda.files.video.tracks import MUXERS, Track, tracks_of
from armcuda.files.video.writing import Writer
from armcuda.models.defaults import Content


class VideoTask:
    memory: int | None = None

    def __init__(self, origin: Path | BinaryIO, wanted: str, settings: Settings) -> None:
        """`origin` is a file, or a stream of Y4M."""
        self._settings = settings
        self._pieces: Pieces | None = None
        film = origin if isinstance(origin, Path) else Pipe(origin)
        self._stamp = source_stamp(film) if isinstance(film, Path) else None
        with explaining_read_errors(), ExitStack() as stack:
            with log.captured() as messages:
                container = stack.enter_context(opened(film))
            source, first = describe(film, container)
            if settings.start and source.seconds and settings.start >= source.seconds:
                raise ValueError(
                    f"it is over after {source.seconds:.4g} s, before the start asked for"
                )
            self._window = window = Window.of(source, settings)
            found = Survey(source.rate) if isinstance(film, Pipe) else survey(source, window)
            self._source = source = replace(source, rate=found.rate)
            self._frames = frames = Frames(source, first, found, window, settings)
            self.remark: str = frames.cadence.treatment.value
            self.notes = tags.left_behind(container, source)
            if found.key_frames and not found.starts_at_key_frame and not window.is_part:
                self.notes.append("it starts between key frames, so its first frames may be lost")
            self._glitches = found.glitches
            is_rgb = frames.format.sampling.chroma == "rgb"
            content = Content.LOSSY_MOTION if is_rgb else Content.YUV_VIDEO
            self.pipeline = settings.upscaler.pipeline(
                frames.format.size, content, frames.format.aspect, 2, source.on_its_side
            )
            copied = self._kept(tracks_of(container, source.index, log.text(messages)), wanted)
            chooser = Chooser(source, frames, self.pipeline.sizing.result, settings)
            self._encoding = chooser.choose(wanted, copied)
            self._copied = {track.stream.index: track.codec for track in copied}
            self.notes += [*self._notes_on(copied, wanted), *chooser.notes]
        self.sizing = replace(self.pipeline.sizing, result=self._encoding.padded_size)
        seconds = source.seconds and source.seconds - (settings.start or 0)
        seconds = min(filter(None, [seconds, settings.duration]), default=None)
        self.frames = round(seconds * frames.rate) if seconds else None

    @contextmanager
    def prepared(self, target: Path, key: str, enlarger: Enlarger) -> Iterator[bool]:
        """Makes the film's pieces beside `target`, with any other process that has the same job.

        Yields whether this process is to `run`, and removes the pieces once that has succeeded.
        `key` stands for the model and the settings.
        """
        film = self._source.film
        if isinstance(film, Pipe):  # it cannot be read again
            yield True
            return
        maker = self._maker(enlarger)
        if self._settings.map:
            maker.enlarge_first_frame()
        # Pieces can be joined only if their encoders wrote the same header.
        identity = f"{key} {self._stamp} {self._encoding.header.hex()}"
        self._pieces = pieces = Pieces(target, identity, enlarger.check_stop)
        try:
            with naming_a_full_disk(target):
                self._complete(pieces, maker, film)
            with pieces.joining() as is_ours:
                yield is_ours
        except DamageError:
            pieces.remove()
            raise
        except BaseException:
            pieces.remove_if_unused()
            raise

    def _complete(self, pieces: Pieces, maker: Maker, film: Path) -> None:
        try:
            while True:
                maker.make(pieces)
                if source_stamp(film) != self._stamp:
                    raise DamageError("it changed while it was being read")
                if pieces.await_others():
                    return
        except FileNotFoundError:
            if pieces.exist:  # else another process has joined them and removed their folder
                raise

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None:
        """A stream as `target` takes Y4M."""
        encoding, glitches = self._encoding, self._glitches
        with closing(self._coded(enlarger)) as frames, ExitStack() as stack:
            if encoding.container == "y4m":
                file = (
                    stack.enter_context(target.open("wb")) if isinstance(target, Path) else target
                )
                if repeats := y4m.write(file, frames, encoding):
                    self.notes.append(f"Y4M has one rate, so {repeats} frames are repeats")
            else:
                assert isinstance(target, Path)
                writer = Writer(self._source, self._window, encoding, self._copied)
                writer.write(target, frames)
                glitches += writer.glitches
        if glitches and "glitches" not in self._frames.notes:
            self.notes.append("some of its packets are damaged or lost in the recording")
        self.notes += self._frames.notes.values()

    def _coded(self, enlarger: Enlarger) -> Generator[Coded, None, None]:
        film = self._source.film
        if isinstance(film, Pipe):
            film.stop_keeping()
        for frame in self._pieces.frames() if self._pieces else self._maker(enlarger).whole():
            enlarger.check_stop()
            yield frame

    def _maker(self, enlarger: Enlarger) -> Maker:
        has_deadline = self._settings.deadline_ms is not None
        return Maker(self._frames, self.pipeline, self._encoding, enlarger, has_deadline)

    def _kept(self, tracks: list[Track], container: str) -> list[Track]:
        if container == "y4m":
            self.notes += ["Y4M holds frames only: its other tracks are left out"] * bool(tracks)
            return []
        if not self._settings.drop_tracks or container not in MUXERS:
            return tracks
        obstacles = [track.obstacle(container) for track in tracks]
        self.notes += [
            f"left out, as {container.upper()} cannot hold it: {found}"
            for found in filter(None, obstacles)
        ]
        return [track for track, found in zip(tracks, obstacles, strict=True) if not found]

    def _notes_on(self, copied: list[Track], container: str) -> Iterator[str]:
        for track in copied:
            if track.stream.type == "video" and not is_cover(track.stream):
                yield f"its video track {track.stream.index} is copied at its own size"
            elif track.is_decoded_for(container) and not track.codec.startswith("pcm_"):
                yield f"its {track.codec} sound cannot be copied, and becomes PCM without loss"
