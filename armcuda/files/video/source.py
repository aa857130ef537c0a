"""Opening a video, and what its header and its first frame say about it."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import Flags
from av.stream import Disposition

from armcuda import progress
from armcuda.ffmpeg import Container, Frame, Stream, compat, log
from armcuda.ffmpeg.compat import fraction

_MOST_PROBED_PACKETS = 2000
# A VOB lists no tracks: a subtitle track is found only when its first line comes.
_DVD_PROBE = {"probesize": str(2**28), "analyzeduration": str(600 * av.time_base)}
# FFmpeg also makes films of playlists, which name other files, of pictures and of text.
_NOT_FILMS = re.compile(r"concat|hls|dash|imf|lavfi|vobsub|tty|image2\w*|\w+_pipe")
_FORMATS = ",".join(name for name in av.formats_available if not _NOT_FILMS.fullmatch(name))
_INTERLACED_FIELD_ORDERS = (2, 3, 4, 5)  # of FFmpeg's AVFieldOrder
_DECLARE_THEIR_END = ("matroska", "flv", "nut")  # and not their length


class Pipe:
    """A stream that can be opened again from its start, until the last reading begins."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._kept = bytearray()
        self._keeps = True
        self.position = 0

    def stop_keeping(self) -> None:
        self._keeps = False

    def read(self, count: int) -> bytes:
        data = bytes(self._kept[self.position : self.position + count])
        if not data:
            data = self._stream.read(count)
            if self._keeps:
                self._kept += data
        self.position += len(data)
        return data


@dataclass(frozen=True)
class Film:
    origin: Path | Pipe
    max_pixels: int | None = None  # of any frame that is decoded

    @contextmanager
    def open(self, **options: str) -> Iterator[Container]:
        """Nothing but this file is opened, whatever its name or its content looks like."""
        origin, limit = self.origin, self._decoder_options()
        if isinstance(origin, Pipe):
            origin.position = 0
            container = compat.open_container(origin, "r", "yuv4mpegpipe", options=limit)
        else:
            options |= {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
            options |= _DVD_PROBE if origin.suffix.lower() == ".vob" else {}
            name = f"file:{origin.absolute()}"
            container = compat.open_container(name, "r", options=limit, container_options=options)
        with container:
            # PyAV has FFmpeg guess missing timestamps, which goes wrong with H.264 in AVI.
            container.flags &= ~Flags.gen_pts.value
            yield container

    def decoder(self, stream: Stream) -> Any:
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        decoder = stream.codec_context
        libvpx = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(decoder.name)
        if libvpx and tags.get("alpha_mode") == "1":  # FFmpeg's own decoders ignore WebM's alpha
            decoder = av.CodecContext.create(libvpx, "r")
        decoder.options = self._decoder_options()
        return decoder

    def check_size(self, sized: Any) -> None:
        """Takes a frame, or a decoder that has failed: it may forget a size that it refuses."""
        if self.max_pixels and not 0 < sized.width * sized.height <= self.max_pixels:
            size = f"{sized.width}x{sized.height} pixels," if sized.width else "damaged, or"
            raise ValueError(f"its frames are {size} more than max_pixels ({self.max_pixels:,})")

    def _decoder_options(self) -> dict[str, str]:
        """Decoders count their padding too, so their limit is a rough one."""
        rough = min(2 * (self.max_pixels or 0) + 2**16, 2**31 - 1)
        return {"max_pixels": str(rough)} if self.max_pixels else {}


@contextmanager
def explaining_read_errors() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError | PermissionError | MemoryError):
            raise
        cause = error.strerror or type(error).__name__
        raise ValueError(f"it is damaged, or neither a picture nor a video ({cause})") from error


@dataclass(frozen=True)
class Source:
    film: Film
    container: str  # the first of its demuxer's names
    index: int  # of the video stream
    codec: str
    is_flagged_interlaced: bool
    aspect: Fraction  # of a pixel
    crop: tuple[int, ...]  # what the container hides at the left, right, top and bottom
    rate: Fraction
    time_base: Fraction
    start: Fraction  # in seconds, of the earliest track
    seconds: float | None
    is_length_estimated: bool
    side_data: dict[str, bytes]  # of the first frame, by the name of its type
    covers: dict[int, bytes]  # by stream
    opening_log: str

    @property
    def is_broadcast(self) -> bool:
        """Whether it is an MPEG transport or program stream, as on television and discs."""
        return self.container in ("mpegts", "mpeg", "wtv")

    @property
    def is_piped(self) -> bool:
        return isinstance(self.film.origin, Pipe)

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        data = self.side_data.get("DISPLAYMATRIX")
        return struct.unpack("=9i", data) if data else None

    @property
    def on_its_side(self) -> bool:
        return self.orientation > 4

    @property
    def orientation(self) -> int:
        """As EXIF numbers it, from 1 to 8."""
        a, b, _, c, d, *_ = self.display_matrix or (1, 0, 0, 0, 1)
        first, across, down = (5, c, b) if abs(b) > abs(a) else (1, a, d)
        return first + ((0, 3), (1, 2))[across < 0][down < 0]


@contextmanager
def described(film: Film) -> Iterator[tuple[Container, Source, Frame]]:
    """The open film, with its first frame."""
    with explaining_read_errors(), ExitStack() as stack:
        if film.max_pixels and isinstance(film.origin, Path):
            # Opening decodes a few frames, unless no decoder is allowed.
            with Film(film.origin).open(codec_whitelist="none") as container:
                if (header := _main_stream(container).codec_context).width:
                    film.check_size(header)
        with log.captured() as messages:
            container = stack.enter_context(film.open())
        stream, kind = _main_stream(container), container.format.name.partition(",")[0]
        frame, covers = _first_frame(film, container, stream)
        start = Fraction(container.start_time or 0, av.time_base)
        seconds = (container.duration or 0) / av.time_base
        source = Source(
            film=film,
            container=kind,
            index=stream.index,
            codec=stream.codec_context.codec.canonical_name,
            is_flagged_interlaced=frame.interlaced_frame
            or stream.codec_context.field_order in _INTERLACED_FIELD_ORDERS,
            aspect=fraction(stream.sample_aspect_ratio or 1),
            crop=compat.container_crop(container, stream),
            rate=fraction(stream.guessed_rate or stream.average_rate or 25),
            time_base=fraction(stream.time_base),
            start=start,
            seconds=seconds - start * (kind in _DECLARE_THEIR_END and seconds > start > 0) or None,
            is_length_estimated=compat.is_duration_estimated(container, log.text(messages)),
            side_data={kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data},
            covers=covers,
            opening_log=log.text(messages),
        )
        yield container, source, frame


def is_cover(stream: Stream) -> bool:
    return stream.type == "video" and Disposition.attached_pic in stream.disposition


def _main_stream(container: Container) -> Stream:
    moving = [each for each in container.streams.video if not is_cover(each)]
    if not moving:
        raise ValueError("it has no video")
    if moving[0].codec_context is None:
        raise ValueError("PyAV has no decoder for its video")
    best = container.streams.best("video")
    return next((each for each in moving if best and each.index == best.index), moving[0])


def _first_frame(
    film: Film, container: Container, stream: Stream
) -> tuple[Frame, dict[int, bytes]]:
    """With the cover pictures, which FFmpeg delivers before anything else."""
    decoder = film.decoder(stream)
    covers: dict[int, bytes] = {}
    packets = container.demux([stream, *filter(is_cover, container.streams)])
    for packet in islice(packets, _MOST_PROBED_PACKETS):
        progress.report(0)
        if packet.stream.index != stream.index:
            covers.setdefault(packet.stream.index, bytes(packet))
            continue
        # A recording can start in the middle of a group of pictures.
        with suppress(av.InvalidDataError, av.ArgumentError):
            for frame in decoder.decode(packet):
                film.check_size(frame)
                return frame, covers
    film.check_size(decoder)
    raise ValueError("it is damaged (no frame can be decoded)")
