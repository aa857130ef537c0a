"""One quick reading of a file's packets, before any work: is it whole, and how is it timed?

One rule serves every container. A file is damaged if it holds less than it declares, if the
demuxer marks a packet as corrupt, or if the demuxer reports an error and the file cannot show
that nothing is missing. `decoding.py` adds what only the decoder can find.
"""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from armcuda.ffmpeg import log
from armcuda.files.video.source import Container, DamageError, Packet, Pipe, Source, opened
from armcuda.files.video.timeline import Demuxer, Window

# Seconds by which a whole file, short or long, may fall short of the length that it declares.
_SLACK, _MOST_SLACK = 0.25, 2
_STREAMED = 2**30  # the count of frames in an AVI that was written to a pipe
_COUNT_THEIR_FRAMES = ("avi", "mxf", "ivf")  # so these have no need of that slack
_USUAL_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 60)]


@dataclass(frozen=True)
class Survey:
    rate: Fraction
    # Of each key frame: its place among the video's packets, and its timestamp. There are none
    # where frames lack timestamps, as only decoding from the start can then tell their times.
    key_frames: list[tuple[int, int]] = field(default_factory=list)
    starts_at_key_frame: bool = True
    has_gap: bool = False  # between two frames; a variable rate has them too
    glitches: int = 0  # packets that a broadcast lost or spoiled


def survey(source: Source, window: Window) -> Survey:
    with log.captured() as messages, opened(source.film) as container:
        demuxer, tally = Demuxer(container, source, window), _Tally(container, source)
        declared = _declared_seconds(container, source, log.text(messages))
        opening = len(messages)
        for packet in demuxer:
            tally.add(packet)
        # Opening reads ahead, and so meets the damage of a small file.
        heard = messages if demuxer.to_the_end and demuxer.from_the_start else messages[opening:]
        complaints = log.errors(heard, container.format.name)
        if not source.is_broadcast:
            tally.check(complaints, demuxer, declared)
    return Survey(
        _frame_rate(source, tally.steps()),
        tally.key_frames if tally.untimed == 0 and tally.steps().all() else [],
        tally.starts_at_key_frame,
        tally.has_gap(),
        tally.corrupt,
    )


class _Tally:
    """What a file's packets add up to."""

    def __init__(self, container: Container, source: Source) -> None:
        self._container, self._source = container, source
        self._video = container.streams[source.index]
        self._indexed = len(self._video.index_entries)
        self._times = array("q")  # of the video's packets
        self._ends: dict[int, int] = {}  # of each track
        self._bytes_read = 0
        self.key_frames: list[tuple[int, int]] = []
        self.starts_at_key_frame = False
        self.corrupt = self.untimed = 0

    def add(self, packet: Packet) -> None:
        index, time = packet.stream_index, packet.dts if packet.pts is None else packet.pts
        self.corrupt += packet.is_corrupt
        self._bytes_read = max(self._bytes_read, (packet.pos or 0) + packet.size)
        if time is not None:
            self._ends[index] = max(self._ends.get(index, time), time + (packet.duration or 0))
        if index != self._source.index:
            return
        if not self._times:
            # A key frame that is damaged loses its flag, but not its entry in the index.
            self.starts_at_key_frame = packet.is_keyframe or any(
                entry.is_keyframe and entry.timestamp in (packet.dts, packet.pts)
                for entry in self._video.index_entries[:1]
            )
        if packet.is_keyframe and not packet.is_discard:
            self.key_frames.append((len(self._times), time))
        self.untimed += packet.pts is None
        self._times.append(time or 0)

    def steps(self) -> np.ndarray:
        """The seconds from each frame to the next."""
        return np.diff(np.sort(self._times)) * float(self._source.time_base)

    def has_gap(self) -> bool:
        steps = self.steps()
        return bool(len(steps) and steps.max() > 1.6 * np.median(steps))

    def check(self, complaints: list[str], demuxer: Demuxer, declared: float | None) -> None:
        """`declared` is the file's length in seconds, by its header."""
        kind, steps = self._container.format.name, self.steps()
        missing = self._missing_seconds(declared) if demuxer.to_the_end else None
        # A variable rate may hold its last frame for as long as any other.
        slack = max(_SLACK, min((declared or 0) / 100, _MOST_SLACK), steps.max(initial=0))
        if kind in _COUNT_THEIR_FRAMES:
            slack = 0.75 / float(self._source.rate)
        # AVI counts the empty frames of a pause too, but leaves them out of its index.
        has_every_frame = len(self._times) in (self._video.frames, self._indexed * (kind == "avi"))
        if missing is not None and missing > slack and not has_every_frame:
            raise DamageError(f"it is cut short: {missing:.3g} s that it declares are missing")
        if demuxer.to_the_end and self._disagrees_with_its_size():
            raise DamageError("it is cut short")
        if self.corrupt:
            raise DamageError("a packet is incomplete or corrupt")
        has_start = not demuxer.from_the_start or self._source.start < _SLACK
        has_end = not demuxer.to_the_end or (missing is not None and missing < 0.005)
        if (
            complaints
            and not has_every_frame
            and not (has_start and has_end and not self.has_gap())
        ):
            raise DamageError(complaints[0])

    def _missing_seconds(self, declared: float | None) -> float | None:
        streams, video = self._container.streams, self._video
        if self._container.format.name in _COUNT_THEIR_FRAMES:
            # For a cut AVI, FFmpeg shortens the duration to fit, but not the count.
            ticks = video.frames or video.duration or 0
            held = self._ends.get(video.index, 0) - (video.start_time or 0)
            if self._container.format.name == "mxf":  # it has no pauses, and hides a gap
                held = len(self._times)
            return float((ticks - held) * video.time_base) if 0 < ticks < _STREAMED else None
        if not declared or not self._ends:
            return None
        end = float(max(time * streams[index].time_base for index, time in self._ends.items()))
        # Some containers declare the time of their end, and others their length.
        return declared - end + (float(self._source.start) if end > declared + _SLACK else 0)

    def _disagrees_with_its_size(self) -> bool:
        """For the formats in which FFmpeg takes a break for the end, without a word."""
        kind, size = self._container.format.name, self._container.size
        unread: int = size - self._bytes_read
        if kind == "yuv4mpegpipe":
            return unread > 0
        if not kind.startswith("mov"):
            return False
        is_fragmented = not self._video.frames  # and so has at most a small index at its end
        last = [entry for each in self._container.streams for entry in each.index_entries[-1:]]
        is_beyond = any(entry.pos + entry.size > size for entry in last)
        return is_beyond or (is_fragmented and unread > 8192 + size // 100)


def _declared_seconds(container: Container, source: Source, opening_log: str) -> float | None:
    """Not a length that FFmpeg worked out from what is there."""
    if container.format.name == "asf" and isinstance(source.film, Path):
        # FFmpeg withholds the length if the file is too small for it, unless it cannot tell.
        with (
            source.film.open("rb") as file,
            av.open(Pipe(file), "r", "asf", metadata_errors="ignore") as unsized,
        ):
            return (unsized.duration or 0) / av.time_base or None
    is_estimate = "Estimating duration from bitrate" in opening_log
    return None if is_estimate or container.format.name == "ogg" else source.seconds


def _frame_rate(source: Source, steps: np.ndarray) -> Fraction:
    """For a variable rate, FFmpeg guesses the rate of the clock, such as 1000 for WebM."""
    usual_step = np.median(steps[steps > 0]) if steps.any() else 0
    if source.rate * usual_step < 1.6:
        return source.rate
    measured = float(1 / steps[(steps > 0) & (steps < 3 * usual_step)].mean())
    whole = Fraction(round(measured)) or Fraction(measured).limit_denominator(1000)
    return min([whole, *_USUAL_RATES], key=lambda rate: abs(rate - measured))
