"""What a file says about itself: tags, chapters and covers, and what cannot be carried over."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any

from armcuda.ffmpeg import Container, Stream
from armcuda.ffmpeg.compat import fraction
from armcuda.files.video.source import Source, is_cover
from armcuda.files.video.timeline import Window

# Tags that describe the old encoding.
_STALE = re.compile(r"(bps|duration|number_of_\w+|_statistics_\w+|encoder|alpha_mode)(-\w+)?", re.I)
_NOT_COPIED = ("major_brand", "minor_version", "compatible_brands", "encoder")
_USUAL_MP4_TAGS = re.compile(
    "title|artist|album|album_artist|composer|comment|copyright|date|genre|creation_time|location"
    "|location-eng|description|synopsis|show|episode_id|network|track|disc|lyrics|grouping",
    re.I,
)
_LOST_SIDE_DATA = {
    "A53_CC": "closed captions inside the picture are",
    "DOVI_RPU_BUFFER": "Dolby Vision data is",
    "DYNAMIC_HDR_PLUS": "HDR10+ data is",
    "SPHERICAL": "360-degree projection is",
    "STEREO3D": "stereoscopic layout is",
}


def left_behind(container: Container, source: Source) -> list[str]:
    """Notes on what no result carries. Chapters and timecode are written anew."""
    rewritten = ("dvd_nav_packet", *["bin_data"] * bool(container.chapters()))
    lost = [
        f"data track {stream.index} is"
        for stream in container.streams
        if stream.type in ("data", "unknown")
        and "timecode" not in stream.metadata
        and getattr(stream, "name", None) not in rewritten
    ]
    lost += [what for kind, what in _LOST_SIDE_DATA.items() if kind in source.side_data]
    if source.container == "mov":  # other demuxers warn of this option
        with source.film.open(export_xmp="1", probesize="32") as again:
            lost += ["XMP is"] * ("xmp" in again.metadata)
    return [f"its {what} not carried over" for what in lost]


def attach_cover(stream: Stream, picture: bytes, output: Container) -> None:
    """Matroska keeps a cover as an attachment."""
    kind = stream.codec_context.name.replace("mjpeg", "jpeg")
    name = stream.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
    output.add_attachment(name, stream.metadata.get("mimetype", f"image/{kind}"), picture)


def video_tags(stream: Stream) -> dict[str, str]:
    return {name: value for name, value in stream.metadata.items() if not _STALE.fullmatch(name)}


def container_tags(container: Container) -> dict[str, str]:
    return {
        name: value for name, value in container.metadata.items() if name.lower() not in _NOT_COPIED
    }


def needs_free_form_tags(container: Container) -> bool:
    """Unusual tags, such as a phone's make and place, need MP4's other form, which has no cover."""
    usual = all(map(_USUAL_MP4_TAGS.fullmatch, container_tags(container)))
    return not usual and not any(map(is_cover, container.streams))


def chapters(container: Container, window: Window) -> list[Any]:
    kept = []
    for chapter in container.chapters():
        unit = fraction(chapter["time_base"]) or Fraction(1, 1000)
        start, end = window.clip(chapter["start"] * unit, chapter["end"] * unit)
        if end > start or not window.is_part:
            kept.append(chapter | {"start": round(start / unit), "end": round(end / unit)})
    return kept
