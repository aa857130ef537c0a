"""A video's frames, each with a time, and the damage that decoding them brings to light."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from fractions import Fraction

import av

from armcuda.ffmpeg import log
from armcuda.files.video.source import (
    Container,
    DamageError,
    Frame,
    Packet,
    Pipe,
    Source,
    decoder_for,
)
from armcuda.files.video.survey import Survey
from armcuda.files.video.timeline import Demuxer, Window

_CONTEXT = 1  # seconds around a frame that the handling of fields may look at
_LARGEST_EMPTY_PACKET = 16  # bytes; MPEG-4 says "no new frame" with a packet this small


class Decoder:
    """One pass over the video. Frames keep the file's own times."""

    def __init__(
        self, container: Container, source: Source, survey: Survey, window: Window
    ) -> None:
        self._source, self._survey, self._window = source, survey, window
        self._demuxer = Demuxer(container, source, window)
        self._codec = decoder_for(container.streams[source.index])
        # Many decoders log errors about whole files too, so the log counts only where it is the one
        # witness: of FFV1's checksums, and of what the demuxers of WMV and RealMedia pass over.
        is_quiet = container.format.name in ("asf", "rm") and survey.has_gap
        self._heeds_log = is_quiet or source.codec == "ffv1"
        self._codec.thread_type = "SLICE" if self._heeds_log else "AUTO"
        self._clock = FrameClock(source)
        self._ledger = _FrameLedger()
        self._first_wanted_packet = 0
        self._wanted_from = window.origin if window.is_part else None
        self._has_begun = False  # whether a frame has come since the last jump
        self._has_failed = False
        self.glitches = 0

    def skip_to(self, time: Fraction) -> None:
        """Frames before `time` are not needed. The later ones are exactly as without skipping."""
        keys = self._survey.key_frames
        passed = bisect_right(keys, (time - _CONTEXT) // self._source.time_base, key=lambda k: k[1])
        # The last key frame is not enough: a stream may refresh its picture a strip at a time.
        if passed >= 2:
            self._first_wanted_packet, self._wanted_from = keys[passed - 2][0], time

    def __iter__(self) -> Iterator[Frame]:
        source, is_skipping, last = self._source, False, None
        packets = (packet for packet in self._demuxer if packet.stream_index == source.index)
        for number, packet in enumerate(packets):
            last = packet
            if number < self._first_wanted_packet:
                if not is_skipping:
                    yield from self._drained()
                is_skipping = True
                continue
            is_skipping = False
            self._ledger.sent(packet, self._is_wanted(packet), self._survey.starts_at_key_frame)
            yield from self._decoded(packet)
            if self._window.is_after(self._clock.time - _CONTEXT):
                break
        yield from self._drained()
        pipe = source.film if self._demuxer.to_the_end else None
        if isinstance(pipe, Pipe) and last is not None and pipe.position > last.pos + last.size:
            raise DamageError("it ends in the middle of a frame")

    def _is_wanted(self, packet: Packet) -> bool:
        if packet.pts is None:
            return False
        time = packet.pts * self._source.time_base
        is_early = self._wanted_from is not None and time < self._wanted_from
        return not is_early and not self._window.is_after(time)

    def _drained(self) -> Iterator[Frame]:
        yield from self._decoded(None)
        if lost := self._ledger.lost():
            self._report(f"{lost} of its frames cannot be decoded", lost)
        self._codec.flush_buffers()
        self._ledger, self._has_begun, self._has_failed = _FrameLedger(), False, False

    def _decoded(self, packet: Packet | None) -> Iterator[Frame]:
        try:
            frames = self._checked(packet) if self._heeds_log else self._codec.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            frames = []
            self._has_failed = True
            if self._has_begun:
                self._report(f"a frame near {self._clock} cannot be decoded")
        for frame in frames:
            if self._has_failed and not self._has_begun and self._has_lost_its_start(frame):
                self._report("its first frames cannot be decoded")
            self._ledger.received(frame)
            self._clock.stamp(frame)
            if frame.is_corrupt and (self._has_begun or self._survey.starts_at_key_frame):
                self._report(f"the frame at {self._clock} is corrupt")
            self._has_begun = self._has_begun or not frame.is_corrupt
            yield frame

    def _has_lost_its_start(self, first: Frame) -> bool:
        """Errors before the first frame are harmless in what leads up to a key frame."""
        if first.pts is not None:
            return self._ledger.awaits_any_before(first.pts)
        is_at_start = self._demuxer.from_the_start and not self._first_wanted_packet
        return is_at_start and self._survey.starts_at_key_frame

    def _checked(self, packet: Packet | None) -> list[Frame]:
        with log.captured() as messages:
            frames: list[Frame] = self._codec.decode(packet)
        if found := log.errors(messages, self._codec.name, "msmpeg4"):
            self._report(f"near {self._clock}: {found[0]}")
        return frames

    def _report(self, damage: str, frames: int = 1) -> None:
        """In broadcasts and on discs, glitches are usual, and players go on."""
        if not self._source.is_broadcast:
            raise DamageError(damage)
        self.glitches += frames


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


class _FrameLedger:
    """Finds the frames that a decoder dropped without an error."""

    def __init__(self) -> None:
        self._awaited: set[int] = set()
        self._balance = 0  # packets sent, less frames received
        self._key_time: int | None = None
        self._last_time: int | None = None

    def sent(self, packet: Packet, is_wanted: bool, starts_at_key_frame: bool) -> None:
        time = packet.pts
        if packet.is_keyframe or (self._key_time is None and starts_at_key_frame):
            self._key_time = time
        # What is shown before its key frame needs earlier frames, which a cut may have removed.
        is_decodable = time is not None and self._key_time is not None and time >= self._key_time
        # VP8 times a frame that is never shown just after the one before.
        is_hidden = packet.stream.name == "vp8" and self._last_time in (time, (time or 0) - 1)
        self._last_time = time
        if not packet.is_discard:
            self._balance += 1
            if is_wanted and is_decodable and not is_hidden and packet.size > _LARGEST_EMPTY_PACKET:
                self._awaited.add(time)

    def received(self, frame: Frame) -> None:
        self._awaited.discard(frame.pts)
        self._balance -= 2 if frame.interlaced_frame else 1  # each field may have a packet

    def awaits_any_before(self, time: int) -> bool:
        return any(awaited < time for awaited in self._awaited)

    def lost(self) -> int:
        return max(min(len(self._awaited), self._balance), 0)
