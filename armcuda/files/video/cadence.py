"""Tells from the pictures how a video's fields belong together, as its flags often lie.

FFmpeg's `idet` finds the stretches that may be interlaced, and the order of their fields. It also
takes sharp progressive pictures in motion for interlaced, so the fields' differences in time and
the shape of the combing must confirm it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from itertools import islice, pairwise
from typing import NamedTuple

import av
import numpy as np

from armcuda import progress
from armcuda.ffmpeg import Container, Frame
from armcuda.ffmpeg.filtering import Filters, showinfo_fields
from armcuda.files.video.combing import Combing, sampled_luma
from armcuda.files.video.decoding import FrameClock
from armcuda.files.video.source import Source

NTSC_RATE = Fraction(30000, 1001)
CYCLE = 5  # frames, in which telecine repeats two fields
_STRETCHES, _STRETCH_FRAMES = 12, 31
_DISC_WIDTHS, _DISC_HEIGHTS = (352, 480, 528, 544, 704, 720), (480, 486, 576)
# Mean squared change between frames, in 8-bit levels: below the first is stillness or noise, and
# from the second on the measure is reliable.
_STILL, CLEAR_MOTION = 0.5, 20


class Pattern(Enum):
    """Of the fields in a few frames."""

    WHOLE = auto()  # both fields of a frame show the same moment
    SHIFTED = auto()  # they show the same moment as a field of the next frame or the last
    PULLDOWN = auto()  # film, with fields repeated to make five frames of four
    VIDEO = auto()  # each field shows a moment of its own
    UNSURE = auto()  # compressed video, or whole pictures with lines as fine as combing


class Treatment(Enum):
    """Each value is what the printed line says."""

    NONE = ""
    PROGRESSIVE = "left progressive"
    INTERLACED = "interlaced, so each field becomes a frame"
    TELECINE = "telecine undone"
    SOFT_TELECINE = "soft telecine undone"
    MATCHED = "film with its fields matched"
    MIXED = "partly interlaced, where each field becomes a frame"


@dataclass(frozen=True)
class Cadence:
    treatment: Treatment
    order: str = "tff"  # or "bff", if the bottom field comes first
    heeds_flags: bool = True  # for the order, which may change at an edit
    is_forced: bool = False


class Evidence(NamedTuple):
    pattern: Pattern | None  # None where nothing moves but thin lines, which prove nothing
    motion: float


def find_cadence(source: Source, first: Frame, asked: str) -> Cadence:
    """`asked` is the `fields` option."""
    if asked == "progressive":
        return Cadence(Treatment.PROGRESSIVE)
    is_suspect = source.is_flagged_interlaced or _is_like_a_disc(source, first)
    if asked == "auto" and not is_suspect and source.codec != "mpeg2video":
        return Cadence(Treatment.NONE)
    weights: Counter[Pattern] = Counter()
    orders: Counter[str] = Counter()
    frames = soft_frames = 0
    for stretch in _stretches(source):
        frames += len(stretch)
        soft_frames += _soft_pulldown_frames(stretch)
        is_flagged = source.is_flagged_interlaced or any(each.interlaced_frame for each in stretch)
        is_suspect = is_suspect or is_flagged
        if is_suspect or asked != "auto":
            _weigh(stretch, is_flagged, weights, orders)
    flagged = "bff" if showinfo_fields(first)["i"] == "B" else "tff"
    other = "tff" if flagged == "bff" else "bff"
    order = other if orders[other] > 2 * orders[flagged] else flagged
    if soft_frames > frames / 4 and asked != "interlaced":
        return Cadence(Treatment.SOFT_TELECINE, order)
    if asked != "auto":
        return Cadence(Treatment[asked.upper()], order, order == flagged, is_forced=True)
    treatment = _treatment(weights, source.rate) if is_suspect else Treatment.NONE
    return Cadence(treatment, order, order == flagged)


def examine(frames: Sequence[Frame]) -> Evidence:
    """The pattern of a cycle of frames. The first is the one before the cycle."""
    votes: Counter[Pattern] = Counter()
    motions = []
    for (last_top, last_bottom), (top, bottom) in pairwise(map(_fields, frames)):
        changes = _distance(top, last_top), _distance(bottom, last_bottom)
        motion = sum(changes) / 2
        if motion < _STILL:
            continue
        motions.append(motion)
        # How much better this frame's fields fit each other than one fits the last frame's.
        # That is about 1 for a whole picture, 0 for video, and -1 for a picture in two frames.
        near, far = sorted([_distance(top, last_bottom), _distance(bottom, last_top)])
        fit, far_fit = ((each - _distance(top, bottom)) / motion for each in (near, far))
        if min(changes) < 0.25 * max(changes):
            votes[Pattern.PULLDOWN] += 1  # one field is a repeat
        elif -0.4 < fit < 0.4:
            votes[Pattern.VIDEO] += 1
        elif 0 < fit < 0.65 * far_fit:
            # Compression makes faint combing look whole, but not equally so in both directions.
            votes[Pattern.VIDEO if motion < CLEAR_MOTION else Pattern.UNSURE] += 1
        else:
            votes[Pattern.WHOLE if fit > 0 else Pattern.SHIFTED] += 1
    if not votes:
        return Evidence(None, 0)
    if votes[Pattern.PULLDOWN] >= 2:
        pattern = Pattern.PULLDOWN
    elif votes[Pattern.VIDEO] > votes.total() / 2:
        pattern = Pattern.VIDEO
    elif votes[Pattern.VIDEO] + votes[Pattern.UNSURE] > votes.total() / 2:
        pattern = Pattern.UNSURE
    elif votes[Pattern.SHIFTED] or not votes[Pattern.WHOLE]:
        pattern = Pattern.SHIFTED  # matching fields does no harm where they are in place
    else:
        pattern = Pattern.WHOLE
    is_exact = pattern is Pattern.WHOLE or votes[Pattern.PULLDOWN] == 2
    if not is_exact and Combing.of(frames).is_line_art:
        return Evidence(None, 0)
    return Evidence(pattern, float(np.median(motions)))


def starts_with_a_lone_field(frames: Sequence[Frame], cadence: Cadence) -> bool:
    """Whether the first frame's second field belongs with the next frame's first."""
    step = 1 if cadence.order == "tff" else -1
    (first, second), (third, _) = (_fields(frame)[::step] for frame in frames[:2])
    return _distance(first, second) > 3 * _distance(second, third) + _STILL


def _is_like_a_disc(source: Source, first: Frame) -> bool:
    has_size = first.width in _DISC_WIDTHS and first.height in _DISC_HEIGHTS
    return has_size and (_is_ntsc(source.rate) or abs(source.rate - 25) < 0.05)


def _is_ntsc(rate: Fraction) -> bool:
    return abs(rate - NTSC_RATE) < 0.05


def _stretches(source: Source) -> Iterator[list[Frame]]:
    """All of a short film, and samples from all over a long one."""
    with source.film.open() as container:
        seconds = source.seconds or 0
        is_long = seconds * source.rate > 2 * _STRETCHES * _STRETCH_FRAMES
        can_seek = container.streams[source.index].start_time is not None
        frames = _decodable_frames(container, source)
        for number in range(2 if source.is_piped else _STRETCHES):
            if is_long and can_seek:
                time = source.start + seconds * (number + 0.5) / _STRETCHES
                with suppress(av.FFmpegError):
                    container.seek(int(time * av.time_base))
                    frames = _decodable_frames(container, source)
            stretch = list(islice(frames, _STRETCH_FRAMES))
            if len({(each.width, each.height, each.format.name) for each in stretch}) == 1:
                yield stretch


def _decodable_frames(container: Container, source: Source) -> Iterator[Frame]:
    stream, clock = container.streams[source.index], FrameClock(source)
    decoder = source.film.decoder(stream)
    with suppress(av.InvalidDataError):  # the pass that does the work reports damage
        for packet in container.demux(stream):
            progress.report(0)
            with suppress(av.FFmpegError):
                for frame in decoder.decode(packet):
                    clock.stamp(frame)
                    yield frame


def _soft_pulldown_frames(frames: list[Frame]) -> int:
    """Soft telecine stores whole film frames, to be shown for two and three fields in turn."""
    lengths = np.diff([float(frame.pts * frame.time_base * 2 * NTSC_RATE) for frame in frames])
    return sum(
        np.allclose(sorted(pair), (2, 3), atol=0.1) and not frame.interlaced_frame
        for pair, frame in zip(pairwise(lengths), frames[1:], strict=False)
    )


def _weigh(
    stretch: list[Frame], is_flagged: bool, weights: Counter[Pattern], orders: Counter[str]
) -> None:
    detected = Counter(
        frame.metadata["lavfi.idet.single.current_frame"]
        for frame in Filters(stretch[0], "idet").apply(stretch)
    )
    is_combed = detected["tff"] + detected["bff"] > len(stretch) / 8
    # Deinterlacing destroys progressive film, so only proof overrides that flag.
    is_combed = is_combed and (is_flagged or Combing.of(stretch).proves_fields)
    for start in range(0, max(len(stretch) - CYCLE, 1), CYCLE):
        pattern, motion = examine(stretch[start : start + CYCLE + 1])
        if pattern is not None:
            weights[pattern if is_combed else Pattern.WHOLE] += round(min(motion, CLEAR_MOTION)) + 1
    orders.update(detected)


def _treatment(weights: Counter[Pattern], rate: Fraction) -> Treatment:
    total = weights.total()
    has_video = weights[Pattern.VIDEO] > total / 4
    weights[Pattern.VIDEO if has_video else Pattern.WHOLE] += weights.pop(Pattern.UNSURE, 0)
    doubt = max(0.1 * total, min(CLEAR_MOTION + 1, 0.4 * total))  # any one cycle may mislead
    if weights[Pattern.WHOLE] >= total - doubt:
        return Treatment.PROGRESSIVE
    if weights[Pattern.PULLDOWN] > 0.5 * total and _is_ntsc(rate):
        return Treatment.TELECINE
    if weights[Pattern.VIDEO] > 0.5 * total and weights[Pattern.WHOLE] < 0.2 * total:
        return Treatment.INTERLACED
    return Treatment.MIXED if weights[Pattern.VIDEO] > 0.1 * total else Treatment.MATCHED


def _fields(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Both fields, blurred down to the same few rows, so that only time sets them apart."""
    luma = sampled_luma(frame)
    rows = min(16, len(luma) // 2 * 2)
    window = np.sin(np.pi * (np.arange(rows, dtype=np.float32) + 0.5) / rows) ** 2
    window *= 255 / 219 / window[::2].sum()  # black to white is 255
    strips = np.lib.stride_tricks.sliding_window_view(luma, rows, axis=0)[:: max(rows // 2, 1)]
    return strips[..., 0::2] @ window[0::2], strips[..., 1::2] @ window[1::2]


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.square(first - second).mean())
