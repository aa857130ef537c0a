"""What `strip` leaves of a film: its picture, sound and subtitles, and what playing them needs.

Frames lose their side data in `encoding.py` in any case, and data tracks are never copied.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from armcuda.ffmpeg import Container
from armcuda.files.video.encoding import EncodedFrame, Encoding
from armcuda.files.video.source import Source, is_cover
from armcuda.files.video.timeline import Demuxer, Window
from armcuda.files.video.tracks import Track

_NEEDED_TAGS = ("language", "alpha_mode", "filename", "mimetype")  # the last two are a font's
_FONT = re.compile(r"font|truetype|opentype", re.I)
# Drones and dashboard cameras record their position as subtitles.
_POSITION = re.compile(
    rb"(?i)(GPS|latitude|longt?itude|\blat|\blon)\W{1,4}-?\d+\.\d|G[PN](RMC|GGA),"
    rb"|\d\.\d{4,}\D{1,8}\d+\.\d{4,}"
)
_X264_USER_DATA = re.compile(rb"(?s)\0?\0\0\x01\x06\x05.*?(?=\0?\0\0\x01)")


def kept_tracks(tracks: list[Track], source: Source, notes: list[str]) -> list[Track]:
    texts = {track.stream.index for track in tracks if _is_text(track)}
    positions = set()
    if texts:
        with source.film.open() as container:
            for packet in Demuxer(container, source, Window()):
                if packet.stream_index in texts and _POSITION.search(bytes(packet)):
                    positions.add(packet.stream_index)
    kept = []
    for track in tracks:
        stream = track.stream
        if stream.index in positions:
            notes.append(f"its subtitle track {stream.index} holds positions, and is left out")
        elif stream.type == "video":  # a copy would keep the metadata within its packets
            notes += [f"its video track {stream.index} is left out"] * (not is_cover(stream))
        elif stream.type != "attachment" or (texts and _FONT.search(stream.mimetype or "")):
            kept.append(track)
    return kept


def remove_tags(output: Container) -> None:
    for stream in output.streams:
        for name in [name for name in stream.metadata if name.lower() not in _NEEDED_TAGS]:
            del stream.metadata[name]


def without_user_data(frames: Iterable[EncodedFrame], encoding: Encoding) -> Iterator[EncodedFrame]:
    """x264 has no option to leave its version and settings out of the first frame of a piece."""
    is_x264 = encoding.encoder.library_name.startswith("libx264")
    for frame in frames:
        if is_x264 and frame.is_key:
            yield frame._replace(data=_X264_USER_DATA.sub(b"", bytes(frame.data), count=1))
        else:
            yield frame


def _is_text(track: Track) -> bool:
    codec = track.stream.codec_context
    return track.stream.type == "subtitle" and (codec is None or not codec.codec.bitmap_sub)
