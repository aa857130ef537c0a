"""One video, from its header to its result."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from armcuda import progress
from armcuda.atomic import naming_a_full_disk
from armcuda.files.enlarging import Enlarger
from armcuda.files.ledger import source_stamp
from armcuda.files.settings import Settings
from armcuda.files.video import stripping, tags, y4m
from armcuda.files.video.choosing import EncodingChooser
from armcuda.files.video.damage import Damage, DamageError
from armcuda.files.video.encoding import EncodedFrame
from armcuda.files.video.frames import Frames, cropped_format
from armcuda.files.video.pieces import Pieces
from armcuda.files.video.source import Film, Pipe, described, is_cover
from armcuda.files.video.stills import judged_content, pipeline_for
from armcuda.files.video.survey import Survey, survey
from armcuda.files.video.timeline import Window
from armcuda.files.video.tracks import MUXERS, PLAIN_MOV_TEXT, Track, tracks_of
from armcuda.files.video.transcoding import Transcoder
from armcuda.files.video.writing import Writer


class VideoTask:
    memory: int | None = None

    def __init__(
        self, origin: Path | BinaryIO, wanted: str, settings: Settings, streamed: bool = False
    ) -> None:
        """`origin` is a file or a stream of Y4M. `streamed` says that the target is a stream."""
        self._settings = settings
        self._pieces: Pieces | None = None
        self._stamp = source_stamp(origin) if isinstance(origin, Path) else None
        film = Film(origin if isinstance(origin, Path) else Pipe(origin), settings.max_pixels)
        with described(film) as (container, source, first):
            if settings.start and source.seconds and settings.start >= source.seconds:
                raise ValueError(
                    f"it is over after {source.seconds:.4g} s, before the start asked for"
                )
            if not settings.filter:  # too large a result is refused before the file is read
                pipeline_for(
                    source, cropped_format(source, first, source.aspect), settings.upscaler
                )
            self._window = window = Window.of(source, settings.start, settings.duration)
            self._damage = damage = Damage(source, settings.salvage)
            found = Survey(source.rate) if source.is_piped else survey(source, window, damage)
            self._source = source = replace(source, rate=found.rate)
            self._frames = frames = Frames(
                source,
                first,
                found,
                window,
                damage,
                settings.fields,
                settings.filter,
                settings.threads,
            )
            self.remark: str = frames.cadence.treatment.value
            self.notes = [] if settings.strip else tags.left_behind(container, source)
            self.pipeline = pipeline_for(source, frames.format, settings.upscaler)
            is_live = source.is_piped or settings.deadline_ms is not None
            if settings.upscaler.chooses_model and self.pipeline.runners and not is_live:
                content = judged_content(frames)
                self.pipeline = pipeline_for(source, frames.format, settings.upscaler, content)
            copied = self._kept(tracks_of(container, source), wanted, streamed)
            chooser = EncodingChooser(
                source, frames, self.pipeline.sizing.result, settings, streamed
            )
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
        film = self._source.film.origin
        if isinstance(film, Pipe):  # it cannot be read again
            yield True
            return
        transcoder = self._transcoder(enlarger)
        if self._settings.map:
            transcoder.enlarge_first_frame()
        # Pieces can be joined only if their encoders wrote the same header, after the same model.
        identity = f"{key} {self._stamp} {self._encoding.header.hex()} {self.pipeline.describe()}"
        self._pieces = pieces = Pieces(target, identity)
        try:
            with naming_a_full_disk(target):
                self._complete(pieces, transcoder, film)
            with pieces.joining() as is_ours:
                yield is_ours
        except DamageError:
            pieces.remove()
            raise
        except BaseException:
            pieces.remove_if_unused()
            raise

    def _complete(self, pieces: Pieces, transcoder: Transcoder, film: Path) -> None:
        try:
            while True:
                transcoder.make(pieces)
                if source_stamp(film) != self._stamp:
                    raise DamageError("it changed while it was being read")
                if pieces.await_others():
                    return
        except FileNotFoundError:
            if pieces.exist:  # else another process has joined them and removed their folder
                raise

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None:
        encoding, damage = self._encoding, self._damage
        with closing(self._encoded(enlarger)) as frames, ExitStack() as stack:
            if encoding.container == "y4m":
                file = (
                    stack.enter_context(target.open("wb")) if isinstance(target, Path) else target
                )
                if repeats := y4m.write(file, frames, encoding):
                    self.notes.append(f"Y4M has one rate, so {repeats} frames are repeats")
            else:
                source, window, strip = self._source, self._window, self._settings.strip
                Writer(source, window, encoding, self._copied, damage, strip).write(target, frames)
        self.notes += dict.fromkeys(damage.notes.values())

    def _encoded(self, enlarger: Enlarger) -> Generator[EncodedFrame, None, None]:
        film = self._source.film.origin
        if isinstance(film, Pipe):
            film.stop_keeping()
        for frame in self._pieces.frames() if self._pieces else self._transcoder(enlarger).whole():
            progress.report(0)
            yield frame

    def _transcoder(self, enlarger: Enlarger) -> Transcoder:
        has_deadline = self._settings.deadline_ms is not None
        return Transcoder(self._frames, self.pipeline, self._encoding, enlarger, has_deadline)

    def _kept(self, tracks: list[Track], container: str, streamed: bool) -> list[Track]:
        if container == "y4m":
            self.notes += ["Y4M holds frames only: its other tracks are left out"] * bool(tracks)
            return []
        if self._settings.strip:
            tracks = stripping.kept_tracks(tracks, self._source, self.notes)
        for track in tracks:
            if streamed and track.codec == "mov_text":  # a pipe has no other format to turn to
                track.codec = PLAIN_MOV_TEXT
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
            elif track.codec == PLAIN_MOV_TEXT:
                yield f"its subtitle track {track.stream.index} becomes plain text"
            elif track.is_decoded_for(container) and not track.codec.startswith("pcm_"):
                yield f"its {track.codec} sound cannot be copied, and becomes PCM without loss"
