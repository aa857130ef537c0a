"""One quick reading of a file's packets before any work, for their times and for damage."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from armcuda.ffmpeg import log
from armcuda.files.video.damage import ContainerCheck, Damage
from armcuda.files.video.source import Source
from armcuda.files.video.timeline import Demuxer, Window

_USUAL_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 60)]


@dataclass(frozen=True)
class Survey:
    rate: Fraction
    seconds: float = 0  # from the first frame to the end of the last
    mean_step: float = 0  # seconds from one frame to the next
    # Of each key frame: its place among the video's packets, and its timestamp. There are none
    # where frames lack timestamps, as only decoding from the start can then tell their times.
    key_frames: list[tuple[int, int]] = field(default_factory=list)
    starts_at_key_frame: bool = False
    last_packet: int | None = None  # its place, if the file may break off within it
    held: tuple[int, int] | None = None  # the last frame's time and its end, if that is later


def survey(source: Source, window: Window, damage: Damage) -> Survey:
    times, key_frames, starts_at_key_frame, is_timed = array("q"), [], False, True
    # Reading ahead would log a complaint about a small file's end before its first packet.
    probe = {"probesize": "32"} if source.container == "matroska" else {}
    with log.captured() as messages, source.film.open(**probe) as container:
        demuxer, video = Demuxer(container, source, window), container.streams[source.index]
        check, opening, midway = ContainerCheck(container, source, damage), len(messages), 0
        for packet in demuxer:
            check.add(packet)
            if packet.stream_index != source.index:
                continue
            time = (packet.dts if packet.pts is None else packet.pts) or 0
            if not times:
                # A key frame that is damaged loses its flag, but not its entry in the index.
                starts_at_key_frame = packet.is_keyframe or any(
                    entry.is_keyframe and entry.timestamp in (packet.dts, packet.pts)
                    for entry in video.index_entries[:1]
                )
            if packet.is_keyframe and not packet.is_discard:
                key_frames.append((len(times), time))
            times.append(time)
            last_dts = math.inf if packet.dts is None else packet.dts * source.time_base
            is_timed, midway = is_timed and packet.pts is not None, len(messages)
        name = container.format.name
        is_whole = demuxer.from_the_start and demuxer.to_the_end
        if demuxer.to_the_end:
            has_complaints = demuxer.has_failed or bool(log.errors(messages, name))
            check.finish(has_complaints, demuxer.from_the_start)
        end = round(check.declared_end / source.time_base) * (not container.streams.audio)
        if source.container == "mov":
            end = (video.start_time or 0) + (video.duration or 0)
    seconds = np.sort(times) * float(source.time_base)
    steps = np.diff(seconds)
    usual = np.median(steps[steps > 0]) if steps.any() else 0
    if usual and log.errors(messages[0 if is_whole else opening : midway], name):
        # The demuxer has skipped to the next packet that it could read. Was anything lost?
        gaps = np.diff(seconds, prepend=0 if demuxer.from_the_start else seconds[0])
        gaps[0] *= gaps[0] > 0.25
        gaps[seconds > last_dts] = 0  # a cut leaves gaps among the frames that are reordered
        if gaps.max() > 1.6 * usual:
            before = seconds[gaps.argmax()] - source.start
            damage.report("gap", f"{gaps.max():.2g} s before {max(before, 0):.1f} s are unreadable")
    is_held = (
        demuxer.to_the_end
        and not check.is_cut
        and times
        and (end - max(times)) * source.time_base > 3.5 * usual
    )
    return Survey(
        _frame_rate(source, steps[steps > 0]),
        len(times) * (steps.mean() if usual else float(1 / source.rate)),
        steps.mean() if usual else 0,
        key_frames if is_timed and steps.all() else [],
        starts_at_key_frame,
        len(times) - 1 if demuxer.to_the_end and (check.is_cut or not check.declared_end) else None,
        (max(times), end) if is_held else None,
    )


def _frame_rate(source: Source, steps: np.ndarray) -> Fraction:
    """For a variable rate, FFmpeg guesses the rate of the clock, such as 1000 for WebM."""
    if not len(steps) or source.rate * (usual := np.median(steps)) < 1.6:
        return source.rate
    measured = float(1 / steps[steps < 3 * usual].mean())
    whole = Fraction(round(measured)) or Fraction(measured).limit_denominator(1000)
    return min([whole, *_USUAL_RATES], key=lambda rate: abs(rate - measured))
