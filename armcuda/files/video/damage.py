"""The rule for damage: only hard evidence of loss is an error.

That is a file which declares clearly more than it holds, or corrupt packets in its middle.
`decoding.py` reports the packets that only the decoder can tell are corrupt.
"""

from __future__ import annotations

import re
import struct
from mmap import ACCESS_READ, mmap
from pathlib import Path

from armcuda.ffmpeg import Container, Packet
from armcuda.files.video.source import Source

_CLEARLY = 0.1  # seconds
_STREAMED = 2**30  # the count of frames in an AVI that was written to a pipe
_ASF_FILE_PROPERTIES = re.compile(rb"(?s)\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{52})")
_FLV_SIZE = re.compile(rb"(?s)\0\x08filesize\0(.{8})")
_INDEX_OF_FRAGMENTS = re.compile(rb"(?s)sidx(\0.{19}|\x01.{27})\0\0(?!\0[\0\x01])")  # of 2 or more
# These demuxers take a corrupt header for the end of the file. The marks show that more follows.
_HEADER_MARKS = {"mov": b"mfhd", "yuv4mpegpipe": b"FRAME\n"}
BROKEN_OFF = "its recording breaks off, and is kept up to there"


class DamageError(ValueError):
    """Reading the same input again would fail again."""


class Damage:
    """What is wrong with one film."""

    def __init__(self, source: Source, salvage: bool) -> None:
        self._is_broadcast, self.salvage = source.is_broadcast, salvage
        self.is_tolerated = salvage or source.is_broadcast
        self.notes: dict[str, str] = {}  # by subject, as each reading meets the same things

    def report(self, subject: str, loss: str) -> None:
        if self._is_broadcast:  # glitches are usual there, and players go on
            self.notes["glitch"] = "some of its packets are damaged or lost in the recording"
        elif self.salvage:
            self.notes.setdefault(subject, f"it is damaged ({loss}), and the rest is salvaged")
        else:
            raise DamageError(f"it is damaged ({loss}): --salvage writes all that decodes")


class ContainerCheck:
    """Compares a file's packets with what it declares."""

    def __init__(self, container: Container, source: Source, damage: Damage) -> None:
        assert isinstance(source.film.origin, Path)
        self._source, self._damage, self._path = source, damage, source.film.origin
        self._video = container.streams[source.index]
        self._indexed = sum(entry.size > 0 for entry in self._video.index_entries)
        self._count = self._read_bytes = 0
        self._corrupt_at: int | None = None
        self._held_end, self.is_cut = 0.0, False
        self.declared_end, self._declared_bytes = self._declared()

    def add(self, packet: Packet) -> None:
        position, time = packet.pos or 0, packet.dts if packet.pts is None else packet.pts
        if time is not None:
            end = float((time + (packet.duration or 0)) * packet.time_base)
            self._held_end = max(self._held_end, end)
        if packet.is_corrupt:
            self._corrupt_at = position
        elif self._corrupt_at is not None and position > self._corrupt_at:
            self._damage.report("packet", f"a packet near {self._place} is corrupt")
            self._corrupt_at = None
        self._count += packet.stream_index == self._source.index
        self._read_bytes = max(self._read_bytes, position + packet.size)

    def finish(self, has_complaints: bool, is_from_the_start: bool) -> None:
        """Once the demuxer has reached the end."""
        video, kind, report = self._video, self._source.container, self._damage.report
        with self._path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            size, is_padded, mark = len(data), not any(data[-64:]), _HEADER_MARKS.get(kind)
            goes_on = mark is not None and data.find(mark, self._read_bytes + 256) >= 0
            page = data.rfind(b"OggS", 0, size - 5) if kind == "ogg" else -1
            lacks_last_page = page >= 0 and not data[page + 5] & 4
        has_half_packet = self._corrupt_at is not None
        is_ragged = has_complaints or (kind == "yuv4mpegpipe" and size > self._read_bytes)
        # A whole file that holds its last frame falls short too, so there must be a sign of a cut.
        own_sign = {"avi": self._count > self._indexed, "ivf": is_padded, "rm": is_padded}.get(kind)
        self.is_cut = bool(is_ragged or has_half_packet or own_sign or size < self._declared_bytes)
        missing = self.declared_end - self._held_end
        listed = video.duration or 0 if kind == "mxf" else min(video.frames, self._indexed)
        if missing > _CLEARLY and (self.is_cut or (kind == "mov" and not video.frames)):
            report("end", f"it is cut short: {missing:.3g} s that it declares are missing")
        elif is_from_the_start and self._count < listed:
            report("end", f"{listed - self._count} of the frames that it declares are missing")
        elif goes_on:
            report("end", f"nothing after a corrupt header near {self._place} can be read")
        elif (
            has_half_packet
            or lacks_last_page
            or (is_ragged and not is_padded and not self.declared_end)
        ):
            self._damage.notes["end"] = BROKEN_OFF

    @property
    def _place(self) -> str:
        return f"{self._held_end - self._source.start:.1f} s"

    def _declared(self) -> tuple[float, float]:
        """The time of the file's end and its size in bytes, or 0 for what it does not declare."""
        source, kind, frames = self._source, self._source.container, self._video.frames
        with self._path.open("rb") as file:
            head = file.read(2**20)
        if kind == "avi":  # FFmpeg shortens a cut file's duration, but not its count
            return float(frames * source.time_base) * (frames < _STREAMED), 0
        if kind == "asf" and (found := _ASF_FILE_PROPERTIES.search(head)):
            size, _, _, played, _, preroll, flags = struct.unpack("<6QI", found[1])
            return (0, 0) if flags & 1 else (played / 1e7 - preroll / 1e3, size)  # 1: a broadcast
        is_open_ended = (
            kind == "mov" and b"mvex\0\0\0" in head and not _INDEX_OF_FRAGMENTS.search(head)
        )
        is_open_ended = is_open_ended or source.is_broadcast or kind == "yuv4mpegpipe"
        if is_open_ended or source.is_length_estimated or not source.seconds:
            return 0, 0
        found = _FLV_SIZE.search(head) if kind == "flv" else None
        return source.start + source.seconds, struct.unpack(">d", found[1])[0] if found else 0
