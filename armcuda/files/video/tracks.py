"""The tracks beside the video: whether a container can hold them, and copying their packets."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from armcuda.ffmpeg import Container, Packet, Stream
from armcuda.ffmpeg.compat import fraction, open_container
from armcuda.files.video.damage import Damage
from armcuda.files.video.source import Source, is_cover
from armcuda.files.video.timeline import Window

MUXERS = {"mp4": "mp4", "mkv": "matroska", "mov": "mov", "webm": "webm"}
_MATROSKA_WEBVTT = "S_TEXT/WEBVTT"  # FFmpeg knows WebVTT only by the name that it has in WebM
PLAIN_MOV_TEXT = "mov_text as plain text"  # Matroska cannot hold MP4's subtitles as they are
_REWRITTEN = {_MATROSKA_WEBVTT: "webvtt", PLAIN_MOV_TEXT: "subrip"}
_PARSED_BY_MUXERS = ("aac", "ac3", "eac3")  # which fail on a broken packet
_LONGEST_PRIMING = Fraction(1, 10)  # seconds that an audio encoder puts before the sound
_PCM = {"u8": "pcm_s16le", "s16": "pcm_s16le", "s32": "pcm_s32le", "dbl": "pcm_f64le"}


def tracks_of(container: Container, source: Source) -> list[Track]:
    """The log names the codecs that FFmpeg does not know, in the order of their tracks."""
    names = iter(re.findall(r"Unknown/unsupported AVCodecID (\S+)\.$", source.opening_log, re.M))
    return [
        Track(stream, _codec_name(stream) or next(names, "unknown"))
        for stream in container.streams
        if stream.index != source.index
        and stream.type not in ("data", "unknown")
        # A broadcast announces sound tracks that it never sends.
        and not (
            stream.type == "audio" and stream.codec_context and not stream.codec_context.sample_rate
        )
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
            added = output.add_stream(codec, decoder.sample_rate)
            added.codec_context.layout = decoder.layout
        elif self.codec in _REWRITTEN:
            added = output.add_mux_stream(_REWRITTEN[self.codec], time_base=stream.time_base)
        else:
            added = output.add_stream_from_template(stream, opaque=True)
        added.metadata.update(stream.metadata)
        added.disposition = stream.disposition
        return added

    def _fits(self, container: str, decoded: bool) -> bool:
        """Asks the muxer itself, as some refuse a codec only when they write their header."""
        trial = open_container(io.BytesIO(), "w", MUXERS[container])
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
        self, track: Track, output: Container, container: str, window: Window, damage: Damage
    ) -> None:
        self._source, self._window, self._codec = track.stream, window, track.codec
        self._decodes = track.is_decoded_for(container)
        self._damage = damage
        self.stream = track.add_to(output, self._decodes)
        self._is_sound = track.stream.type == "audio"
        self._is_checked = damage.is_tolerated and track.codec in _PARSED_BY_MUXERS
        self._has_edit_list = container in ("mp4", "mov")
        # Matroska counts in milliseconds, so two short packets may have the same time.
        self._least_step = int(self._has_edit_list and track.stream.type != "subtitle")
        self._held: Packet = None
        self._is_at_edit = False
        self._first_time: int | None = None
        self._last_dts: int | None = None
        self._sound_time: Fraction | None = None  # of the next decoded sample

    def finish(self) -> Iterator[Packet]:
        yield from self.copy(None)
        if self._decodes:
            yield from self._as_pcm(self._source.codec_context.decode(None), None)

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
        if self._decodes or self._is_checked:
            try:
                frames = self._source.codec_context.decode(packet)
            except av.FFmpegError:
                if self._held is not None:  # else it is the last, which a cut may have halved
                    self._damage.report("sound", "some of its sound cannot be decoded")
                return
            if self._decodes:
                yield from self._as_pcm(frames, packet)
                return
        if self._codec == PLAIN_MOV_TEXT and (packet := _without_styles(packet)) is None:
            return
        if self._codec == _MATROSKA_WEBVTT:
            _unpack_cue_settings(packet)
        self._keep_in_order(packet)
        packet.stream = self.stream
        yield packet

    def _as_pcm(self, frames: list[Any], packet: Packet | None) -> Iterator[Packet]:
        """Only a packet's first frame has a time, and the decoder drops that of a track's first."""
        lengths = [Fraction(frame.samples, frame.sample_rate) for frame in frames]
        unit = fraction(self._source.time_base)
        for frame, length in zip(frames, lengths, strict=True):
            if frame.pts is not None:
                self._sound_time = frame.pts * unit
            elif self._sound_time is None:
                start, span = (packet.pts or 0, packet.duration or 0) if packet else (0, 0)
                self._sound_time = start * unit + max(span * unit - sum(lengths), 0)
            frame.time_base = Fraction(1, frame.sample_rate)
            frame.pts = round(self._sound_time * frame.sample_rate)
            self._sound_time += length
            yield from self.stream.encode(frame)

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
        window, unit = self._window, fraction(packet.time_base)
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
        if self._source.type == "video" and (last := self._end(unit)) is not None:
            if (packet.dts or 0) * unit > last:
                return False
            packet.duration = min(packet.duration or 0, math.ceil(max(last - time, 0.001) / unit))
        packet.pts -= window.shift(unit)
        packet.dts = packet.pts if packet.dts is None else packet.dts - window.shift(unit)
        return not window.is_before(time) and not window.is_after(time)

    def _end(self, unit: Fraction) -> Fraction | None:
        """A preview or an MP4's edit list may end a track within a frame."""
        stream, ends = self._source, [self._window.end]
        if stream.duration and stream.container.format.name.startswith("mov"):
            ends.append(((stream.start_time or 0) + stream.duration) * unit)
        return min(filter(None, ends), default=None)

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


def _without_styles(packet: Packet) -> Packet | None:
    """MP4 has the text's length, the text, and then its styles. An empty text fills a pause."""
    data = bytes(packet)
    if not (text := data[2 : 2 + int.from_bytes(data[:2])]):
        return None
    plain = av.Packet(text.decode("utf-16").encode() if text[:2] == b"\xfe\xff" else text)
    plain.pts, plain.dts, plain.duration = packet.pts, packet.dts, packet.duration
    plain.time_base = packet.time_base
    return plain


def _unpack_cue_settings(packet: Packet) -> None:
    """Matroska has a cue's settings and name on two lines, after an eight-byte label."""
    lines = bytes(packet.get_sidedata("matroska_block_additional"))[8:].splitlines()
    for kind, line in zip(("webvtt_settings", "webvtt_identifier"), lines, strict=False):
        if line:
            set_side_data(packet, packet_sidedata_type_from_literal(kind), line)  # type: ignore[arg-type]
