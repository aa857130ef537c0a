"""The result's container: the encoded video, among the input's other tracks."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, repeat
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import av

from armcuda import progress
from armcuda.ffmpeg import Container, Packet, Stream
from armcuda.ffmpeg.compat import open_container
from armcuda.ffmpeg.scheduling import keeping_priority
from armcuda.files.video import stripping, tags, timecode
from armcuda.files.video.damage import Damage
from armcuda.files.video.encoding import EncodedFrame, Encoding
from armcuda.files.video.source import Source, is_cover
from armcuda.files.video.timeline import Demuxer, Window
from armcuda.files.video.tracks import MUXERS, Track, TrackCopier, set_side_data

_Timed = tuple[float, Packet]  # with its place in the file, in seconds
# By default a track with long pauses, such as subtitles, would hold back ten seconds of frames.
_FOR_A_PIPE = {"max_interleave_delta": "100000", "flush_packets": "1", "write_crc32": "0"}


@dataclass
class Writer:
    source: Source
    window: Window
    encoding: Encoding
    copied: dict[int, str]  # the codec of each other stream to keep, by its index
    damage: Damage
    strip: bool

    def write(self, target: Path | BinaryIO, frames: Iterable[EncodedFrame]) -> None:
        muxer = MUXERS[self.encoding.container]
        with (
            self.source.film.open() as original,
            _muxing(target, muxer, self._options(original)) as output,
        ):
            video, copiers = self._add_streams(original, output)
            if self.strip:
                stripping.remove_tags(output)
                frames = stripping.without_user_data(frames, self.encoding)
            else:
                output.metadata.update(self._with_moved_timecode(tags.container_tags(original)))
                output.set_chapters(tags.chapters(original, self.window))
            with keeping_priority():
                output.start_encoding()
            tracks = self._video_packets(frames, video), self._other_packets(original, copiers)
            for _, packet in heapq.merge(*tracks, key=itemgetter(0)):
                output.mux(packet)

    def _options(self, original: Container) -> dict[str, str]:
        # By default a muxer moves every track so that the sound's lead-in starts at zero.
        options = {"avoid_negative_ts": "disabled"} | self.encoding.muxer_options
        if self.strip:
            options["fflags"] = "+bitexact"  # which leaves out FFmpeg's version
        if self.encoding.container in ("mp4", "mov"):
            options["movflags"] = "+faststart"
            if not self.strip and tags.needs_free_form_tags(original):
                options["movflags"] += "+use_metadata_tags"
            # A late start is counted in the movie's ticks, which by default are milliseconds.
            ticks = self.encoding.time_base.denominator
            options["movie_timescale"] = str(ticks * math.ceil(1000 / ticks))
        return options

    def _add_streams(
        self, original: Container, output: Container
    ) -> tuple[Stream, dict[int, TrackCopier]]:
        """Returns the video's, and a copier for each of the input's other tracks."""
        source, container, copiers = self.source, self.encoding.container, {}
        # Attachments go last, where Matroska has them.
        for stream in sorted(original.streams, key=lambda s: s.type == "attachment" or is_cover(s)):
            if stream.index == source.index:
                video = self._add_video(stream, output)
            elif stream.index not in self.copied:
                continue
            elif is_cover(stream) and container == "mkv":
                tags.attach_cover(stream, source.covers[stream.index], output)
            else:
                track = Track(stream, self.copied[stream.index])
                copiers[stream.index] = TrackCopier(
                    track, output, container, self.window, self.damage
                )
        return video, copiers

    def _add_video(self, original: Stream, output: Container) -> Stream:
        encoding = self.encoding
        stream = encoding.add_stream(output)
        if matrix := self.source.display_matrix:
            # Its translation counted the old pixels; players place the picture themselves.
            stream.set_display_matrix([*matrix[:6], 0, 0, matrix[8]])
        stream.metadata.update(self._with_moved_timecode(tags.video_tags(original)))
        if encoding.format.sampling.alpha and encoding.encoder.standard in ("vp8", "vp9"):
            stream.metadata["alpha_mode"] = "1"
        stream.disposition = original.disposition
        return stream

    def _with_moved_timecode(self, found: dict[str, str]) -> dict[str, str]:
        source, window = self.source, self.window
        skipped = (window.origin - source.start) * window.is_part
        return found | {
            name: timecode.moved(value, skipped, source.rate, self.encoding.rate)
            for name, value in found.items()
            if name.lower() == "timecode"
        }

    def _video_packets(self, frames: Iterable[EncodedFrame], stream: Stream) -> Iterator[_Timed]:
        """Decoding times are worked out here, so that they run on from piece to piece."""
        unit, coming, delay, end = self.encoding.time_base, [], 0, 0
        is_mp4 = self.encoding.container in ("mp4", "mov")
        # Looking ahead would delay a pipe's frames, and only MP4 needs to know the last one.
        pairs = pairwise(chain(frames, [None])) if is_mp4 else zip(frames, repeat(True))
        for number, (frame, following) in enumerate(pairs):
            assert frame is not None
            if number == 0:
                step = max(round(1 / (self.encoding.rate * unit)), 1)
                coming = [frame.pts - step * ahead for ahead in range(frame.delay, 0, -1)]
                delay = step * frame.delay
            packet = av.Packet(frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, unit, frame.is_key
            packet.pts, packet.duration = frame.pts, frame.duration
            packet.dts = heapq.heappushpop(coming, frame.pts)
            end = max(end, frame.pts + frame.duration)
            if following is None:  # MP4 takes a track's length from its decoding times
                packet.dts = max(packet.dts, frame.pts - delay)
                packet.duration = max(end - delay - packet.dts, 1)
            for kind, data in frame.side_data:
                set_side_data(packet, kind, data)
            yield float(packet.dts * unit), packet

    def _other_packets(
        self, original: Container, copiers: dict[int, TrackCopier]
    ) -> Iterator[_Timed]:
        """Each keeps its place among the video's packets, whatever its own time."""
        if not copiers:
            return
        place = -math.inf
        for packet in Demuxer(original, self.source, self.window):
            if packet.is_corrupt and not self.source.is_broadcast:
                continue  # the survey has told of it
            if copier := copiers.get(packet.stream_index):
                yield from ((place, copied) for copied in copier.copy(packet))
            elif packet.stream_index == self.source.index and packet.dts is not None:
                place = float(packet.dts * packet.time_base - self.window.origin)
        for copier in copiers.values():
            yield from ((place, copied) for copied in copier.finish())


@contextmanager
def _muxing(target: Path | BinaryIO, muxer: str, options: dict[str, str]) -> Iterator[Container]:
    has_failed = False

    def reopen(*_: object) -> Any:
        """Closing an MP4 moves all of it, to put the index first. This lets that be stopped."""
        assert isinstance(target, Path)
        file.flush()
        again = files.enter_context(target.open("rb"))

        def read(size: int) -> bytes:
            progress.report(0)
            return b"" if has_failed else again.read(size)

        return SimpleNamespace(read=read, seek=again.seek, tell=again.tell, close=again.close)

    with ExitStack() as files:
        if isinstance(target, Path):
            file: Any = files.enter_context(target.open("wb"))
        else:
            file, options = SimpleNamespace(write=partial(_send, target)), options | _FOR_A_PIPE
        output = open_container(
            file, "w", muxer, container_options=options, io_open=reopen, buffer_size=2**20
        )
        try:
            yield output
        except BaseException:
            has_failed = True
            with suppress(Exception):
                output.close()
            raise
        output.close()


def _send(pipe: BinaryIO, data: bytes) -> None:
    pipe.write(data)
    pipe.flush()
