"""From enlarged frames to the packets of the result's video."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

from armcuda import progress
from armcuda.ffmpeg import Container, Frame, Stream, log
from armcuda.ffmpeg.compat import open_container
from armcuda.ffmpeg.filtering import Filters
from armcuda.ffmpeg.scheduling import keeping_priority
from armcuda.files.video.encoders import Encoder
from armcuda.files.video.pixels import FrameFormat, conversion, padded
from armcuda.files.video.tracks import MUXERS
from armcuda.images.size import Size

_MOST_REORDERED = 16
_NEEDED_SIDE_DATA = ("matroska_block_additional", "new_extradata", "palette")


class EncodedFrame(NamedTuple):
    """One encoded frame, in plain values that can be saved."""

    pts: int
    duration: int
    is_key: bool
    delay: int  # frames by which decoding runs ahead of showing
    data: Any  # bytes, or a view of them
    side_data: list[tuple[int, bytes]]


@dataclass
class Encoding:
    container: str
    encoder: Encoder
    options: dict[str, str]
    format: FrameFormat
    padded_size: Size
    rate: Fraction
    time_base: Fraction
    threads: int | None

    def __post_init__(self) -> None:
        """Opens the encoder once, as a missing graphics card or a wrong preset shows only then."""
        with log.captured() as messages:
            try:
                with self._opened() as codec:
                    self.header: bytes = codec.extradata or b""
            except (ValueError, av.FFmpegError) as error:
                raise ValueError(
                    f"{self.encoder.name} cannot write it as {self.container.upper()}: "
                    f"{log.cause(error, messages)}"
                ) from error

    @property
    def muxer_options(self) -> dict[str, str]:
        """Matroska has no official name for raw frames of more than 8 bits, but players read it."""
        return {"strict": "unofficial"} if self.encoder.standard == "rawvideo" else {}

    def add_stream(self, output: Container) -> Stream:
        # The encoder counts frames, and `encode` restores their times: many encoders refuse or
        # misread a fine clock.
        stream = output.add_stream(
            self.encoder.library_name,
            self.rate,
            self.options | {"chroma_sample_location": self.format.siting},
            time_base=1 / self.rate,
            width=self.padded_size.width,
            height=self.padded_size.height,
        )
        stream.time_base, codec = self.time_base, stream.codec_context
        codec.pix_fmt = self.format.pixel_format
        self.format.tag(codec)
        codec.sample_aspect_ratio = self.format.aspect
        codec.thread_type, codec.thread_count = "AUTO", self.threads or 0
        if self.encoder.standard == "hevc" and self.container != "mkv":
            codec.codec_tag = "hvc1"  # the one that Apple's players take
        return stream

    def encode(self, frames: Iterable[Frame], given: FrameFormat) -> Iterator[EncodedFrame]:
        """With an encoder of its own, so that the packets depend on these frames alone."""
        times: dict[int, tuple[int, int]] = {}
        with self._opened() as codec:
            count, delay = 0, codec.reorder_depth
            for number, frame in enumerate(chain(self._converted(frames, given), [None])):
                if frame is not None:
                    times[number] = frame.pts, frame.duration
                    frame.pts, frame.duration, frame.time_base = number, 1, 1 / self.rate
                    frame.pict_type = PictureType.NONE  # or the input's key frames are forced
                    self.format.tag(frame)
                for packet in codec.encode_lazy(frame):
                    progress.report(0)
                    # With very few frames, x265 leaves the dts uninitialised.
                    if packet.dts is not None and 0 <= count - packet.dts <= _MOST_REORDERED:
                        delay = max(delay, count - packet.dts)
                    side_data = [
                        (av.packet.packet_sidedata_type_from_literal(each.data_type), bytes(each))
                        for each in packet.iter_sidedata()
                        if each.data_type in _NEEDED_SIDE_DATA
                    ]
                    pts, duration = times.pop(packet.pts)
                    yield EncodedFrame(pts, duration, packet.is_keyframe, delay, packet, side_data)
                    count += 1

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """The encoder as the result's container sets it up."""
        muxer = MUXERS.get(self.container, "rawvideo")
        trial = open_container(io.BytesIO(), "w", muxer, container_options=self.muxer_options)
        try:
            codec = self.add_stream(trial).codec_context
            with keeping_priority():
                trial.start_encoding()
            yield codec
        finally:
            with suppress(av.FFmpegError):  # some cannot finish without a packet
                trial.close()

    def _converted(self, frames: Iterable[Frame], given: FrameFormat) -> Iterator[Frame]:
        stored, filters = self.format, None
        graphs = ["setfield=prog,sidedata=delete"]  # which described the input's frames
        if replace(given, aspect=stored.aspect, sampling=stored.sampling) != stored:
            graphs.append(conversion(given, stored))
        for frame in frames:
            given.tag_for_work(frame)
            filters = filters or Filters(frame, *graphs, threads=self.threads)
            for result in filters.push(frame):
                if self.padded_size != stored.size:
                    yield padded(result, self.padded_size, stored.sampling.depth)
                else:
                    yield result
