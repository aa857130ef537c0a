"""One quick reading of a file's packets, before any work: is it whole, and how is it timed?

One rule serves every container. A file is damaged if it holds less than it declares, if the
demuxer marks a packet as corrupt, or if the demuxer reports an error and the file cannot show
that nothing is missing. `decoding.py` adds what only the decoder can find.
"""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np

from armcuda.files.video import log
from armcuda.files.video.source import Container, Packet, Source, damaged, opened
from armcuda.files.video.timeline import Demuxer, Window

_SLACK = 0.5  # seconds by which a whole file may fall short of the length that it declares
_COUNT_THEIR_FRAMES = ("avi", "mxf", "ivf")  # so these have no need of that slack
_USUAL_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 60)]


@dataclass(frozen=True)
class Survey:
    rate: Fraction
    # Of each key frame: its place among the video's packets, and its timestamp. There are none
    # where frames lack timestamps, as only decoding from the start can then tell their times.
    key_frames: list[tuple[int, int]] = field(default_factory=list)
    starts_at_key_frame: bool = True
    glitches: int = 0  # packets that a broadcast lost or spoiled


def survey(source: Source, window: Window) -> Survey:
    with log.captured() as messages, opened(source.film) as container:
        demuxer, tally = Demuxer(container, source, window), _Tally(container, source)
        is_estimated = "Estimating duration from bitrate" in log.text(messages)
        opening = len(messages)
        for packet in demuxer:
            tally.add(packet)
        # Opening reads ahead, and so meets the damage of a small file.
        heard = messages if demuxer.to_the_end and demuxer.from_the_start else messages[opening:]
        complaints = log.errors(heard, container.format.name)
        if not source.is_broadcast:
            tally.check(complaints, demuxer.to_the_end, has_length=not is_estimated)
    return Survey(
        _frame_rate(source, tally.steps()),
        tally.key_frames if tally.untimed == 0 and tally.steps().all() else [],
        tally.starts_at_key_frame,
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
        self._last: Packet = None
        self.key_frames: list[tuple[int, int]] = []
        self.starts_at_key_frame = False
        self.corrupt = self.untimed = 0

    def add(self, packet: Packet) -> None:
        index, time = packet.stream_index, packet.dts if packet.pts is None else packet.pts
        self.corrupt += packet.is_corrupt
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
        self._last = packet

    def steps(self) -> np.ndarray:
        """The seconds from each frame to the next."""
        return np.diff(np.sort(self._times)) * float(self._source.time_base)

    def check(self, complaints: list[str], to_the_end: bool, has_length: bool) -> None:
        container, steps = self._container, self.steps()
        missing = self._missing_seconds() if to_the_end and has_length else None
        # A variable rate may hold its last frame for as long as any other.
        slack = max(_SLACK, steps.max(initial=0))
        if container.format.name in _COUNT_THEIR_FRAMES:
            slack = 1.5 / float(self._source.rate)
        has_every_frame = len(self._times) == self._video.frames or (
            container.format.name == "avi" and len(self._times) == self._indexed
        )
        if missing is not None and missing > slack and not has_every_frame:
            raise damaged(f"it is cut short: {missing:.3g} s that it declares are missing")
        if to_the_end and self._lacks_bytes():
            raise damaged("it is cut short")
        if self.corrupt:
            raise damaged("a packet is incomplete or corrupt")
        reaches_its_end = not to_the_end or (missing is not None and missing < 0.005)
        is_even = len(steps) == 0 or steps.max() < 1.6 * np.median(steps)
        if complaints and not has_every_frame and not (reaches_its_end and is_even):
            raise damaged(complaints[0])

    def _missing_seconds(self) -> float | None:
        container, video = self._container, self._video
        if container.format.name in _COUNT_THEIR_FRAMES:
            # For a cut AVI, FFmpeg shortens the duration to fit, but not the count.
            ticks = video.frames or video.duration
            held = self._ends.get(video.index, 0) - (video.start_time or 0)
            return float((ticks - held) * video.time_base) if ticks else None
        if not container.duration or not self._ends:
            return None
        end = float(max(t * container.streams[n].time_base for n, t in self._ends.items()))
        declared: float = container.duration / av.time_base
        # Some containers declare the time of their end, and others their length.
        if end > declared + _SLACK:
            declared += float(self._source.start)
        return declared - end

    def _lacks_bytes(self) -> bool:
        size = self._container.size
        if self._container.format.name == "yuv4mpegpipe":  # FFmpeg ignores a part of a frame
            return bool(self._last.pos + self._last.size < size)
        return any(
            entry.size and entry.pos + entry.size > size
            for stream in self._container.streams
            for entry in stream.index_entries[-1:]
            if self._container.format.name.startswith("mov")
        )


def _frame_rate(source: Source, steps: np.ndarray) -> Fraction:
    """For a variable rate, FFmpeg guesses the rate of the clock, such as 1000 for WebM."""
    usual_step = np.median(steps[steps > 0]) if steps.any() else 0
    if source.rate * usual_step < 1.6:
        return source.rate
    measured = float(1 / steps[(steps > 0) & (steps < 3 * usual_step)].mean())
    whole = Fraction(round(measured)) or Fraction(measured).limit_denominator(1000)
    return min([whole, *_USUAL_RATES], key=lambda rate: abs(rate - measured))
