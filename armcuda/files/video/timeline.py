"""Timestamps: the part of a video that is wanted, and its packets on one unbroken clock."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import av
from av.format import Flags

from armcuda import progress
from armcuda.ffmpeg import Container, Packet
from armcuda.ffmpeg.compat import fraction
from armcuda.files.video.source import Source

# In seconds: a leap forwards or backwards beyond these is a break in a broadcast's clock.
_LONGEST_GAP, _LONGEST_STEP_BACK = 10, Fraction(1, 10)
# In seconds: how far tracks may lie apart in a file, and a broadcast's key frames.
_INTERLEAVING, _BROADCAST_GROUP = 2, 10
_LATEST_START = 2  # seconds; a later one is the reading of a recorder's clock, and no pause


@dataclass(frozen=True)
class Window:
    """In the file's own seconds. `origin` becomes the result's time zero."""

    origin: Fraction = Fraction(0)
    is_part: bool = False  # whether what lies before the origin and after the end is left out
    end: Fraction | None = None
    lead_in: float | None = None  # how far before the origin to seek, if not as far as is safe

    @staticmethod
    def of(source: Source, start: float | None, duration: float | None) -> Window:
        if start is None and duration is None:
            is_late = source.is_broadcast or source.start > _LATEST_START
            return Window(source.start) if is_late else Window()
        origin = source.start + _exact(start or 0)
        return Window(origin, True, origin + _exact(duration) if duration else None)

    def is_before(self, time: Fraction) -> bool:
        return self.is_part and time < self.origin

    def is_after(self, time: Fraction) -> bool:
        return self.end is not None and time >= self.end

    def shift(self, unit: Fraction) -> int:
        """What to take from a timestamp that counts in `unit`."""
        ticks = self.origin / fraction(unit)
        return math.ceil(ticks) if self.is_part else round(ticks)

    def clip(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction]:
        """A span's times in the result."""
        if self.is_part:
            start, end = max(start, self.origin), min(end, self.end or end)
        return max(start - self.origin, Fraction(0)), max(end - self.origin, Fraction(0))


class Demuxer:
    """The packets of all tracks in and around a window. Every reading gives the same times."""

    def __init__(self, container: Container, source: Source, window: Window) -> None:
        self._container, self._source, self._window = container, source, window
        self._clock_may_break = bool(container.format.flags & Flags.ts_discont.value)
        self.from_the_start, self.to_the_end = True, False
        self.has_failed = False  # whether the end was something that the demuxer could not read

    def __iter__(self) -> Iterator[Packet]:
        clock, window = _SteadyClock(self._source.is_broadcast), self._window
        self._seek()
        for packet in self._readable_packets():
            progress.report(0)
            if not packet.size:
                if packet.dts is None and packet.pos is None:  # PyAV's mark of the end
                    break
                continue
            if self._clock_may_break:
                clock.correct(packet)
            if (
                window.end is not None
                and packet.stream_index == self._source.index
                and window.is_after((packet.dts or 0) * packet.time_base - _INTERLEAVING)
            ):
                return
            yield packet
        self.to_the_end = True

    def _readable_packets(self) -> Iterator[Packet]:
        try:
            yield from self._container.demux()
        except (av.InvalidDataError, av.ArgumentError, av.PatchWelcomeError):
            self.has_failed = True

    def _seek(self) -> None:
        source, window = self._source, self._window
        safe = _BROADCAST_GROUP if self._clock_may_break else _INTERLEAVING
        time = window.origin - (window.lead_in or safe)
        has_times = self._container.streams[source.index].start_time is not None
        if time > source.start and has_times and not source.is_piped:
            with suppress(av.FFmpegError):  # without an index, it is read from its start
                self._container.seek(int(time * av.time_base))
                self.from_the_start = False


class _SteadyClock:
    """Joins the parts of a file whose clock restarts between them. A broadcast's may leap too."""

    def __init__(self, may_leap: bool) -> None:
        self._longest_gap = _LONGEST_GAP if may_leap else math.inf
        self._offset = Fraction(0)
        self._expected: dict[int, Fraction] = {}

    def correct(self, packet: Packet) -> None:
        if packet.dts is None:
            return
        unit, stream = packet.time_base, packet.stream
        time = packet.dts * unit + self._offset
        if stream.type in ("video", "audio"):
            expected = self._expected.get(stream.index, time)
            # A track may pause for long, but the whole programme does not.
            leapt = time > max(self._expected.values(), default=time) + self._longest_gap
            # Times may be a little off, but not that of a key frame which starts a new recording.
            length = (packet.duration or 0) * unit
            is_key_frame = stream.type == "video" and packet.is_keyframe
            overlap = length if is_key_frame and length else _LONGEST_STEP_BACK
            if leapt or time < expected - overlap:
                self._offset += expected - time
                time = expected
            self._expected[stream.index] = time + length
        shift = round(self._offset / unit)
        packet.dts += shift
        if packet.pts is not None:
            packet.pts += shift


def _exact(seconds: float) -> Fraction:
    return Fraction(seconds).limit_denominator(10**6)
