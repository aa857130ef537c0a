"""Opening a video, and what its header and its first frame say about it."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import Flags
from av.stream import Disposition

from armcuda.ffmpeg import log

# PyAV's annotations lack much of what its streams, frames and containers pass through to FFmpeg.
Container = Any
Stream = Any
Frame = Any
Packet = Any

_MOST_PROBED_PACKETS = 2000
# A VOB lists no tracks: a subtitle track is found only when its first line comes.
_DVD_PROBE = {"probesize": str(2**28), "analyzeduration": str(600 * av.time_base)}
# FFmpeg also makes films of playlists, which name other files, of pictures and of text.
_NOT_FILMS = re.compile(r"concat|hls|dash|imf|lavfi|vobsub|tty|image2\w*|\w+_pipe")
_FORMATS = ",".join(name for name in av.formats_available if not _NOT_FILMS.fullmatch(name))
_INTERLACED_FIELD_ORDERS = (2, 3, 4, 5)  # of FFmpeg's AVFieldOrder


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


Film = Path | Pipe


@contextmanager
def opened(film: Film) -> Iterator[Container]:
    """Nothing but this file is opened, whatever its name or its content looks like."""
    if isinstance(film, Pipe):
        film.position = 0
        container = av.open(film, "r", "yuv4mpegpipe")
    else:
        options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS, "export_xmp": "1"}
        container = av.open(
            f"file:{film.absolute()}",
            "r",
            container_options=options | (_DVD_PROBE if film.suffix.lower() == ".vob" else {}),
            metadata_errors="surrogateescape",
        )
    with container:
        # PyAV has FFmpeg guess missing timestamps, which goes wrong with H.264 in AVI.
        container.flags &= ~Flags.gen_pts.value  # type: ignore[operator]
        yield container


class DamageError(ValueError):
    """Reading the same input again would fail again."""

    def __str__(self) -> str:
        return f"it is damaged ({self.args[0]})"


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
    index: int  # of the video stream
    codec: str
    is_broadcast: bool  # an MPEG transport or program stream, as on television and discs
    is_flagged_interlaced: bool
    aspect: Fraction  # of a pixel
    crop: tuple[int, ...]  # what the container hides at the left, right, top and bottom
    rate: Fraction
    time_base: Fraction
    start: Fraction  # in seconds, of the earliest track
    seconds: float | None
    side_data: dict[str, bytes]  # of the first frame, by the name of its type
    covers: dict[int, bytes]  # by stream

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        data = self.side_data.get("DISPLAYMATRIX")
        return struct.unpack("=9i", data) if data else None

    @property
    def on_its_side(self) -> bool:
        matrix = self.display_matrix
        return matrix is not None and abs(matrix[1]) > abs(matrix[0])


def describe(film: Film, container: Container) -> tuple[Source, Frame]:
    """With the first frame."""
    stream = _main_stream(container)
    frame, covers = _first_frame(container, stream)
    source = Source(
        film=film,
        index=stream.index,
        codec=stream.codec_context.codec.canonical_name,
        is_broadcast=container.format.name in ("mpegts", "mpeg", "wtv"),
        is_flagged_interlaced=frame.interlaced_frame
        or stream.codec_context.field_order in _INTERLACED_FIELD_ORDERS,
        aspect=stream.sample_aspect_ratio or Fraction(1),
        crop=_crop(container, stream),
        rate=stream.guessed_rate or stream.average_rate or Fraction(25),
        time_base=stream.time_base,
        start=Fraction(container.start_time or 0, av.time_base),
        seconds=container.duration / av.time_base if container.duration else None,
        side_data={kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data},
        covers=covers,
    )
    return source, frame


def is_cover(stream: Stream) -> bool:
    return stream.type == "video" and Disposition.attached_pic in stream.disposition


def decoder_for(stream: Stream) -> Any:
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    libvpx = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    if libvpx and tags.get("alpha_mode") == "1":  # FFmpeg's own decoders ignore WebM's alpha
        return av.CodecContext.create(libvpx, "r")
    return stream.codec_context


def _main_stream(container: Container) -> Stream:
    moving = [each for each in container.streams.video if not is_cover(each)]
    if not moving:
        raise ValueError("it has no video")
    if moving[0].codec_context is None:
        raise ValueError("PyAV has no decoder for its video")
    best = container.streams.best("video")
    return next((each for each in moving if each.index == best.index), moving[0])


def _first_frame(container: Container, stream: Stream) -> tuple[Frame, dict[int, bytes]]:
    """With the cover pictures, which FFmpeg delivers before anything else."""
    decoder = decoder_for(stream)
    covers: dict[int, bytes] = {}
    packets = container.demux([stream, *filter(is_cover, container.streams)])
    for packet in islice(packets, _MOST_PROBED_PACKETS):
        if packet.stream.index != stream.index:
            covers.setdefault(packet.stream.index, bytes(packet))
            continue
        try:
            for frame in decoder.decode(packet):
                return frame, covers
        except av.InvalidDataError:  # a recording can start in the middle of a group of pictures
            continue
    raise DamageError("no frame can be decoded")


def _crop(container: Container, stream: Stream) -> tuple[int, ...]:
    """MOV's clean aperture, or Matroska's PixelCrop."""
    with log.captured():
        listing = container.dumps_format()
    own_lines = rf"^  Stream #0:{stream.index}\b.*\n(?:    .*\n)*?"
    found = re.search(own_lines + r" {6}Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)$", listing, re.M)
    return tuple(map(int, found.groups())) if found else (0, 0, 0, 0)
