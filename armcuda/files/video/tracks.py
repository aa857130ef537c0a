"""The tracks beside the video: whether a container can hold them, and copying their packets."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from armcuda.files.video.source import Container, DamageError, Packet, Stream, is_cover
from armcuda.files.video.timeline import Window

MUXERS = {"mp4": "mp4", "mkv": "matroska", "mov": "mov", "webm": "webm"}
_MATROSKA_WEBVTT = "S_TEXT/WEBVTT"  # FFmpeg knows WebVTT only by the name that it has in WebM
_PARSED_BY_MUXERS = ("aac", "ac3", "eac3")  # which fail on a broken packet
_LONGEST_PRIMING = Fraction(1, 10)  # seconds that an audio encoder puts before the sound
_PCM = {"u8": "pcm_s16le", "s16": "pcm_s16le", "s32": "pcm_s32le", "dbl": "pcm_f64le"}


def tracks_of(container: Container, video: int, opening_log: str) -> list[Track]:
    """The log names the codecs that FFmpeg does not know, in the order of their tracks."""
    names = iter(re.findall(r"Unknown/unsupported AVCodecID (\S+)\.$", opening_log, re.M))
    return [
        Track(stream, _codec_name(stream) or next(names, "unknown"))
        for stream in container.streams
        if stream.index != video
        and stream.type not in ("data", "unknown")
        # A broadcast announces sound tracks that it never sends.
        and not (stream.type == "audio" and stream.codec_context and not stream.sample_rate)
    ]


class Track:
    """A stream of an open input."""

    def __init__(self, stream: Stream, codec: str) -> None:
        self.stream, self.codec = stream, codec

    @cached_property
    def needs_decoding(self) -> bool:
        """Whether it is sound that not even Matroska takes, and so becomes plain samples."""
        is_decodable = self.stream.type == "audio" and self.stream.codec_context is not None
        return is_decodable and not self._fits("mkv", decoded=False)

    def is_decoded_for(self, container: str) -> bool:
        return self.needs_decoding and not self._fits(container, decoded=False)

    def obstacle(self, container: str) -> str | None:
        stream = self.stream
        if stream.type == "attachment" or is_cover(stream):
            if container not in (("mkv", "mp4") if is_cover(stream) else ("mkv",)):
                return "its cover picture" if is_cover(stream) else "its attachments"
            if container == "mkv":
                return None
        if self._fits(container, self.is_decoded_for(container)):
            return None
        is_unknown = stream.codec_context is None and self.codec != _MATROSKA_WEBVTT
        return f"its {self.codec} {stream.type} track" + ", which FFmpeg cannot read" * is_unknown

    def add_to(self, output: Container, decoded: bool) -> Stream:
        stream, decoder = self.stream, self.stream.codec_context
        if decoded:
            codec = _PCM.get(decoder.format.packed.name, "pcm_f32le")
            codec = "pcm_s24le" if codec == "pcm_s32le" and self.codec.startswith("pcm_") else codec
            added = output.add_stream(codec, decoder.sample_rate, layout=decoder.layout)
        elif self.codec == _MATROSKA_WEBVTT:
            added = output.add_mux_stream("webvtt", time_base=stream.time_base)
        else:
            added = output.add_stream_from_template(stream, opaque=True)
        added.metadata.update(stream.metadata)
        added.disposition = stream.disposition
        return added

    def _fits(self, container: str, decoded: bool) -> bool:
        """Asks the muxer itself, as some refuse a codec only when they write their header."""
        trial = av.open(io.BytesIO(), "w", MUXERS[container], metadata_errors="surrogateescape")
        try:
            self.add_to(trial, decoded)
            trial.start_encoding()
        except (ValueError, av.FFmpegError):
            return False
        finally:
            with suppress(av.FFmpegError):  # some cannot finish without a packet
                trial.close()
        return True


class TrackCopier:
    """Takes one track's packets to the result."""

    def __init__(
        self, track: Track, output: Container, container: str, window: Window, may_glitch: bool
    ) -> None:
        self._source, self._window, self._codec = track.stream, window, track.codec
        self._decodes = track.is_decoded_for(container)
        self._stream = track.add_to(output, self._decodes)
        self._is_sound = track.stream.type == "audio"
        self._may_glitch = may_glitch and (self._decodes or track.codec in _PARSED_BY_MUXERS)
        self._has_edit_list = container in ("mp4", "mov")
        # Matroska counts in milliseconds, so two short packets may have the same time.
        self._least_step = int(self._has_edit_list and track.stream.type != "subtitle")
        self._held: Packet = None
        self._is_at_edit = False
        self._first_time: int | None = None
        self._last_dts: int | None = None
        self.glitches = 0

    def finish(self) -> Iterator[Packet]:
        yield from self.copy(None)
        for frame in self._source.codec_context.decode(None) if self._decodes else ():
            yield from self._stream.encode(frame)

    def copy(self, packet: Packet | None) -> Iterator[Packet]:
        """Sound comes out one packet late."""
        if packet is not None and self._is_cut_out(packet):
            self._is_at_edit = True
            return
        if self._is_sound:
            packet, self._held = self._held, packet
            is_at_edit, self._is_at_edit = self._is_at_edit, False
            if is_at_edit and packet is not None and _is_mostly_cut_out(packet, self._held):
                return
        if packet is None or not self._place(packet):
            return
        if self._decodes or self._may_glitch:
            try:
                frames = self._source.codec_context.decode(packet)
            except av.FFmpegError as error:
                if not self._may_glitch:
                    raise DamageError("some of its sound cannot be decoded") from error
                self.glitches += 1
                return
            if self._decodes:
                for frame in frames:
                    yield from self._stream.encode(frame)
                return
        if self._codec == _MATROSKA_WEBVTT:
            _unpack_cue_settings(packet)
        self._keep_in_order(packet)
        packet.stream = self._stream
        yield packet

    def _is_cut_out(self, packet: Packet) -> bool:
        """Sound that an edit list leaves out. Before the start, a new edit list can hide it."""
        if self._first_time is None:
            self._first_time = packet.pts or 0
        if not packet.is_discard or not self._is_sound:
            return False
        is_before_start = self._held is None or self._held.is_discard
        is_priming = -self._first_time * packet.time_base <= _LONGEST_PRIMING
        return not (is_before_start and packet.pts < 0 and (self._has_edit_list or is_priming))

    def _place(self, packet: Packet) -> bool:
        """Moves a packet to the result's clock, or says that it lies outside the window."""
        window, unit = self._window, packet.time_base
        if is_cover(self._source):
            return True
        if packet.pts is None:
            packet.dts = None if packet.dts is None else packet.dts - window.shift(unit)
            return not window.is_part
        time = packet.pts * unit
        if window.is_part and self._source.type == "subtitle" and packet.duration:
            start, end = window.clip(time, time + packet.duration * unit)
            packet.pts = packet.dts = round(start / unit)
            packet.duration = max(round((end - start) / unit), 0)
            return end > start
        packet.pts -= window.shift(unit)
        packet.dts = packet.pts if packet.dts is None else packet.dts - window.shift(unit)
        return not window.is_before(time) and not window.is_after(time)

    def _keep_in_order(self, packet: Packet) -> None:
        """Muxers refuse a step back, which joins in broadcasts and on discs leave."""
        if packet.dts is None:
            return
        if self._last_dts is not None and packet.dts < self._last_dts + self._least_step:
            packet.dts = self._last_dts + self._least_step
            packet.pts = max(packet.pts or 0, packet.dts)
        self._last_dts = packet.dts


def set_side_data(packet: Packet, kind: int, data: bytes) -> None:
    side_data = PacketSideData(kind, len(data))  # type: ignore[call-arg]
    side_data.update(data)
    packet.set_sidedata(side_data)


def _codec_name(stream: Stream) -> str | None:
    if stream.type == "attachment":
        return "attachment"
    return stream.codec_context.codec.canonical_name if stream.codec_context else None


def _is_mostly_cut_out(packet: Packet, following: Packet | None) -> bool:
    """An edit may end within a packet of sound, and the next edit then starts that early."""
    return following is not None and following.pts - packet.pts < packet.duration / 2


def _unpack_cue_settings(packet: Packet) -> None:
    """Matroska has a cue's settings and name on two lines, after an eight-byte label."""
    lines = bytes(packet.get_sidedata("matroska_block_additional"))[8:].splitlines()
    for kind, line in zip(("webvtt_settings", "webvtt_identifier"), lines, strict=False):
        if line:
            set_side_data(packet, packet_sidedata_type_from_literal(kind), line)  # type: ignore[arg-type]
