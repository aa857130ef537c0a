"""Timestamps: the part of a video that is wanted, and its packets on one unbroken clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import av
from av.format import Flags

from armcuda.files.settings import Settings
from armcuda.files.video.source import Container, Packet, Pipe, Source

# In seconds: a leap forwards or backwards beyond these is a break in a broadcast's clock.
_LONGEST_GAP, _LONGEST_STEP_BACK = 10, Fraction(1, 10)
# In seconds: how far tracks may lie apart in a file, and a broadcast's key frames.
_INTERLEAVING, _BROADCAST_GROUP = 2, 10


@dataclass(frozen=True)
class Window:
    """In the file's own seconds. `origin` becomes the result's time zero."""

    origin: Fraction = Fraction(0)
    is_part: bool = False  # whether what lies before the origin and after the end is left out
    end: Fraction | None = None

    @staticmethod
    def of(source: Source, settings: Settings) -> Window:
        if not settings.is_preview:
            return Window(source.start) if source.is_broadcast else Window()
        start = source.start + _exact(settings.start or 0)
        return Window(start, True, start + _exact(settings.duration) if settings.duration else None)

    def is_before(self, time: Fraction) -> bool:
        return self.is_part and time < self.origin

    def is_after(self, time: Fraction) -> bool:
        return self.end is not None and time >= self.end

    def shift(self, unit: Fraction) -> int:
        """What to take from a timestamp that counts in `unit`."""
        return -(-self.origin // unit) if self.is_part else round(self.origin / unit)

    def clip(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction]:
        """A span's times in the result."""
        if self.is_part:
            start, end = max(start, self.origin), min(end, self.end or end)
        return start - self.origin, end - self.origin


class Demuxer:
    """The packets of all tracks in and around a window. Every reading gives the same times."""

    def __init__(self, container: Container, source: Source, window: Window) -> None:
        self._container, self._source, self._window = container, source, window
        self._clock_may_break = bool(container.format.flags & Flags.ts_discont.value)
        self.from_the_start, self.to_the_end = True, False

    def __iter__(self) -> Iterator[Packet]:
        clock, window = _SteadyClock(), self._window
        self._seek()
        for packet in self._container.demux():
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

    def _seek(self) -> None:
        source, window = self._source, self._window
        time = window.origin - (_BROADCAST_GROUP if self._clock_may_break else _INTERLEAVING)
        has_times = self._container.streams[source.index].start_time is not None
        if time > source.start and has_times and not isinstance(source.film, Pipe):
            with suppress(av.FFmpegError):  # without an index, it is read from its start
                self._container.seek(int(time * av.time_base))
                self.from_the_start = False


class _SteadyClock:
    """Joins the pieces of a broadcast or a disc, whose clock may restart or leap between them."""

    def __init__(self) -> None:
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
            leapt = time > max(self._expected.values(), default=time) + _LONGEST_GAP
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
