"""The result's container: the encoded video, among the input's other tracks."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path

import av

from armcuda.files.video import tags, timecode
from armcuda.files.video.encoding import Coded, Encoding
from armcuda.files.video.source import Container, Packet, Source, Stream, is_cover, opened
from armcuda.files.video.timeline import Demuxer, Window
from armcuda.files.video.tracks import MUXERS, Track, TrackCopier, set_side_data

_Timed = tuple[float, Packet]  # with its place in the file, in seconds


class Writer:
    def __init__(
        self, source: Source, window: Window, encoding: Encoding, copied: dict[int, str]
    ) -> None:
        """`copied` has the codec of each other stream to keep, by its index."""
        self._source, self._window, self._encoding, self._copied = source, window, encoding, copied
        self._copiers: dict[int, TrackCopier] = {}

    @property
    def glitches(self) -> int:
        return sum(copier.glitches for copier in self._copiers.values())

    def write(self, path: Path, frames: Iterable[Coded]) -> None:
        with opened(self._source.film) as original, self._created(path, original) as output:
            video = self._add_streams(original, output)
            output.set_chapters(tags.chapters(original, self._window))
            output.start_encoding()
            tracks = self._video_packets(frames, video), self._other_packets(original)
            for _, packet in heapq.merge(*tracks, key=itemgetter(0)):
                output.mux(packet)

    @contextmanager
    def _created(self, path: Path, original: Container) -> Iterator[Container]:
        # By default a muxer moves every track so that the sound's lead-in starts at zero.
        options = {"avoid_negative_ts": "disabled"}
        if self._encoding.container in ("mp4", "mov"):
            options["movflags"] = "+faststart"
            if tags.needs_free_form_tags(original):
                options["movflags"] += "+use_metadata_tags"
            # A late start is counted in the movie's ticks, which by default are milliseconds.
            ticks = self._encoding.time_base.denominator
            options["movie_timescale"] = str(ticks * math.ceil(1000 / ticks))
        output = av.open(
            f"file:{path.absolute()}",
            "w",
            MUXERS[self._encoding.container],
            container_options=options,
            metadata_errors="surrogateescape",
        )
        output.metadata.update(self._with_moved_timecode(tags.container_tags(original)))
        try:
            yield output
        except BaseException:
            with suppress(av.FFmpegError):
                output.close()
            raise
        output.close()

    def _add_streams(self, original: Container, output: Container) -> Stream:
        """Returns the video's."""
        source, container = self._source, self._encoding.container
        # Attachments go last, where Matroska has them.
        for stream in sorted(original.streams, key=lambda s: s.type == "attachment" or is_cover(s)):
            if stream.index == source.index:
                video = self._add_video(stream, output)
            elif stream.index not in self._copied:
                continue
            elif is_cover(stream) and container == "mkv":
                tags.attach_cover(stream, source.covers[stream.index], output)
            else:
                track = Track(stream, self._copied[stream.index])
                self._copiers[stream.index] = TrackCopier(
                    track, output, container, self._window, source.is_broadcast
                )
        return video

    def _add_video(self, original: Stream, output: Container) -> Stream:
        encoding = self._encoding
        stream = encoding.add_stream(output)
        if matrix := self._source.display_matrix:
            # Its translation counted the old pixels; players place the picture themselves.
            stream.set_display_matrix([*matrix[:6], 0, 0, matrix[8]])
        stream.metadata.update(self._with_moved_timecode(tags.video_tags(original)))
        if encoding.format.sampling.alpha and encoding.encoder.standard in ("vp8", "vp9"):
            stream.metadata["alpha_mode"] = "1"
        stream.disposition = original.disposition
        return stream

    def _with_moved_timecode(self, found: dict[str, str]) -> dict[str, str]:
        source, window = self._source, self._window
        skipped = (window.origin - source.start) * window.is_part
        return found | {
            name: timecode.moved(value, skipped, source.rate, self._encoding.rate)
            for name, value in found.items()
            if name.lower() == "timecode"
        }

    def _video_packets(self, frames: Iterable[Coded], stream: Stream) -> Iterator[_Timed]:
        """Decoding times are worked out here, so that they run on from piece to piece."""
        unit, coming = self._encoding.time_base, []
        for number, frame in enumerate(frames):
            if number == 0:
                step = max(round(1 / (self._encoding.rate * unit)), 1)
                coming = [frame.pts - step * ahead for ahead in range(frame.delay, 0, -1)]
            packet = av.Packet(frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, unit, frame.is_key
            packet.pts, packet.duration = frame.pts, frame.duration
            packet.dts = heapq.heappushpop(coming, frame.pts)
            for kind, data in frame.side_data:
                set_side_data(packet, kind, data)
            yield float(packet.dts * unit), packet

    def _other_packets(self, original: Container) -> Iterator[_Timed]:
        """Each keeps its place among the video's packets, whatever its own time."""
        if not self._copiers:
            return
        place = -math.inf
        for packet in Demuxer(original, self._source, self._window):
            if copier := self._copiers.get(packet.stream_index):
                yield from ((place, copied) for copied in copier.copy(packet))
            elif packet.stream_index == self._source.index and packet.dts is not None:
                place = float(packet.dts * packet.time_base - self._window.origin)
        for copier in self._copiers.values():
            yield from ((place, copied) for copied in copier.finish())
