"""A video's frames, each with a time, and the damage that decoding them brings to light."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction

import av

from armcuda.ffmpeg import Container, Frame, Packet, log
from armcuda.files.video.damage import BROKEN_OFF, Damage
from armcuda.files.video.source import Pipe, Source
from armcuda.files.video.survey import Survey
from armcuda.files.video.timeline import Demuxer, Window

_CONTEXT = 1  # seconds around a frame that the handling of fields may look at
_LARGEST_EMPTY_PACKET = 16  # bytes; MPEG-4 says "no new frame" with a packet this small


class Decoder:
    """One pass over the video. Frames keep the file's own times."""

    def __init__(
        self, container: Container, source: Source, survey: Survey, window: Window, damage: Damage
    ) -> None:
        self._source, self._survey, self._window, self._damage = source, survey, window, damage
        self._demuxer = Demuxer(container, source, window)
        self._codec = source.film.decoder(container.streams[source.index])
        self._has_checksums = source.codec == "ffv1"
        # Where frames are decoded side by side, PyAV drops good ones with one that fails.
        self._codec.thread_type = "SLICE" if damage.salvage or self._has_checksums else "AUTO"
        self._clock = FrameClock(source)
        self._first_wanted_packet = 0
        self._key_time: float | None = None
        self._orphans = 0  # packets under way whose reference a cut or a join may have taken
        self._failures = self._undecoded = 0

    def skip_to(self, time: Fraction) -> None:
        """Frames before `time` are not needed. The later ones are exactly as without skipping."""
        keys = self._survey.key_frames
        passed = bisect_right(keys, (time - _CONTEXT) // self._source.time_base, key=lambda k: k[1])
        # The last key frame is not enough: a stream may refresh its picture a strip at a time.
        if passed >= 2 and not self._damage.salvage:  # which must tell of all that is missing
            self._first_wanted_packet = keys[passed - 2][0]

    def __iter__(self) -> Iterator[Frame]:
        source, is_skipping, is_at_end, last = self._source, False, False, None
        packets = (packet for packet in self._demuxer if packet.stream_index == source.index)
        for number, packet in enumerate(packets):
            if number < self._first_wanted_packet:
                if not is_skipping:
                    yield from self._decoded(None, False)
                    self._codec.flush_buffers()
                is_skipping = True
                continue
            is_skipping, is_at_end, last = False, number == self._survey.last_packet, packet
            if source.is_broadcast or not packet.is_corrupt:  # the survey has told of those
                self._count(packet, number == 0 and self._survey.starts_at_key_frame)
                yield from self._decoded(packet, is_at_end)
            if self._window.is_after(self._clock.time - _CONTEXT):
                break
        yield from self._decoded(None, is_at_end)
        self._note_losses(last)

    def _count(self, packet: Packet, is_first_key_frame: bool) -> None:
        if packet.is_keyframe or is_first_key_frame:
            self._key_time = -float("inf") if packet.pts is None else packet.pts
        # What is shown before its key frame refers to the frames before that.
        if self._key_time is None or (packet.pts is not None and packet.pts < self._key_time):
            self._orphans += 1
        is_empty = self._source.codec == "mpeg4" and packet.size <= _LARGEST_EMPTY_PACKET
        self._undecoded += not is_empty and not packet.is_discard

    def _decoded(self, packet: Packet | None, is_at_end: bool) -> Iterator[Frame]:
        try:
            # Only the log tells of a wrong checksum. Other decoders log errors about whole files.
            with ExitStack() as stack:
                messages = stack.enter_context(log.captured()) if self._has_checksums else []
                frames = self._codec.decode(packet)
            if complaints := log.errors(messages):
                self._report(f"near {self._clock}: {complaints[0]}", is_at_end)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self._source.film.check_size(self._codec)
            frames, self._failures = [], self._failures + 1
            self._report(f"a frame near {self._clock} cannot be decoded", is_at_end)
        for frame in frames:
            self._source.film.check_size(frame)
            self._clock.stamp(frame)
            self._undecoded -= 2 if frame.interlaced_frame else 1  # each field may have a packet
            if frame.is_corrupt:
                self._report(f"the frame at {self._clock} is corrupt", is_at_end)
            elif frame.key_frame:
                self._orphans = 0
            if (held := self._survey.held) and frame.pts >= held[0]:
                frame.duration = max(held[1] - frame.pts, frame.duration)
            yield frame

    def _report(self, loss: str, is_at_end: bool) -> None:
        if self._orphans:
            self._orphans -= 1
        elif is_at_end:
            self._damage.notes.setdefault("end", BROKEN_OFF)
        else:
            self._damage.report("frame", loss)

    def _note_losses(self, last: Packet | None) -> None:
        notes, pipe = self._damage.notes, self._source.film.origin
        if isinstance(pipe, Pipe):
            if self._demuxer.to_the_end and last and pipe.position > last.pos + last.size:
                if self._demuxer.has_failed:
                    self._damage.report("end", f"nothing after {self._clock} can be read")
                notes.setdefault("end", BROKEN_OFF)
        elif self._demuxer.from_the_start and not self._first_wanted_packet:
            # Codecs that do not reorder frames have hidden ones, which are no loss.
            lost = max(self._failures, self._undecoded * self._codec.codec.reorder)
            is_damaged = "frame" in notes or "glitch" in notes
            cause = (
                "cannot be decoded" if is_damaged else "lack their reference after a cut or join"
            )
            if lost > 0:
                notes["lost"] = f"{lost} of its frames {cause}, and are left out"


class FrameClock:
    """Raw streams and AVI give some frames no time, or the same one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._period = max(round(1 / (source.rate * source.time_base)), 1)
        self._last: int | None = None
        self._next = 0

    @property
    def time(self) -> Fraction:
        """Of the latest frame."""
        return self._source.start if self._last is None else self._last * self._source.time_base

    def __str__(self) -> str:
        return f"{float(self.time - self._source.start):.1f} s"

    def stamp(self, frame: Frame) -> None:
        pts = self._next if frame.best_effort_timestamp is None else frame.best_effort_timestamp
        if self._last is not None and pts <= self._last:
            pts = self._next if self._source.is_broadcast else self._last + 1
        # A duration that FFmpeg guessed is rounded down, and that would add up.
        is_guess = frame.pts is None and abs(frame.duration - self._period) <= 1
        if is_guess or frame.duration <= 1:
            frame.duration = self._period
        frame.pts, frame.time_base = pts, self._source.time_base
        self._last, self._next = pts, pts + frame.duration
