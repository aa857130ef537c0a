"""Turns interlaced and telecined video into whole frames, with FFmpeg's filters.

It works on a cycle of five frames at a time, placed by their timestamps. So a film may change
between film and video, sound stays in step, and no frame depends on where the reading began.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby, pairwise

from armcuda.ffmpeg import Frame
from armcuda.ffmpeg.filtering import Filters
from armcuda.files.video.cadence import (
    CLEAR_MOTION,
    CYCLE,
    NTSC_RATE,
    Cadence,
    Pattern,
    Treatment,
    examine,
    starts_with_a_lone_field,
)

_TIME_BASE = Fraction(1, 120000)  # counts the fields and film frames of PAL and NTSC exactly
_RATE_CHANGES = {
    Treatment.INTERLACED: Fraction(2),
    Treatment.MIXED: Fraction(2),
    Treatment.TELECINE: Fraction(4, 5),
    Treatment.SOFT_TELECINE: Fraction(4, 5),
}


class FieldHandler:
    def __init__(self, cadence: Cadence, rate: Fraction, first_time: Fraction) -> None:
        self._cadence, self._first_time = cadence, first_time
        treatment = cadence.treatment
        rate = NTSC_RATE if treatment is Treatment.SOFT_TELECINE else rate
        self._field = 1 / (2 * rate)  # seconds
        self._is_film = treatment in (Treatment.TELECINE, Treatment.SOFT_TELECINE)
        self._is_idle = treatment in (Treatment.NONE, Treatment.PROGRESSIVE)
        self.time_base = None if self._is_idle else _TIME_BASE  # None: the frames keep theirs
        self.rate = rate * _RATE_CHANGES.get(treatment, 1)

    def whole_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The frames must all have one size and format."""
        if self._is_idle:
            yield from frames
            return
        placed = ((self._place(frame), frame) for frame in frames)
        cycles = (list(run) for _, run in groupby(placed, lambda p: round(p[0]) // (2 * CYCLE)))
        before: list[tuple[Fraction, Frame]] = []
        last_result: list[Frame] = []
        for cycle, following in pairwise(chain(cycles, [[]])):
            places, around = zip(*before, *cycle, *following[:1], strict=True)
            if not following:
                final = around[-1]
                places += (places[-1] + final.duration * final.time_base / self._field,)
            own = slice(len(before), len(before) + len(cycle))
            results, new_places = self._treated(list(around), list(places), own, last_result)
            for frame, (start, end) in zip(results, pairwise(new_places), strict=True):
                frame.pts, frame.time_base = self._ticks(start), _TIME_BASE
                frame.duration = self._ticks(end) - frame.pts
            before, last_result = cycle[-1:], results[-1:]
            yield from results

    def _place(self, frame: Frame) -> Fraction:
        """A frame's time in fields. Matroska's rounding to milliseconds is undone."""
        place: Fraction = (frame.pts * frame.time_base - self._first_time) / self._field
        return Fraction(round(place)) if abs(place - round(place)) * self._field < 0.0011 else place

    def _ticks(self, place: Fraction) -> int:
        return round((self._first_time + place * self._field) / _TIME_BASE)

    def _treated(
        self, frames: list[Frame], places: list[Fraction], own: slice, last_result: list[Frame]
    ) -> tuple[list[Frame], list[Fraction]]:
        """New frames for the cycle `frames[own]`, with their places and that of their end."""
        own_places, is_last = places[own.start : own.stop + 1], own.stop == len(frames)
        lengths = [round(end - start) for start, end in pairwise(places)]
        is_soft = 3 in lengths or (is_last and self._cadence.treatment is Treatment.SOFT_TELECINE)
        if self._is_film and is_soft and not any(f.interlaced_frame for f in frames[own]):
            steady = _without_soft_pulldown(places[: len(frames)])
            return frames[own], [*steady, steady[-1] + Fraction(5, 2)][own.start : own.stop + 1]
        pattern = self._pattern(frames[: own.stop])
        if pattern is Pattern.WHOLE:
            return frames[own], own_places
        if pattern is Pattern.VIDEO:
            halves = [[start, (start + end) / 2] for start, end in pairwise(own_places)]
            fields = self._deinterlaced(frames)[2 * own.start : 2 * own.stop]
            return fields, [*chain(*halves), own_places[-1]]
        matched = self._matched(frames, own)
        if not self._is_film or set(lengths[own]) != {2} or not (is_last or len(matched) == CYCLE):
            return matched, own_places
        kept = self._decimated(matched, last_result)
        step = Fraction(2) if len(kept) == CYCLE else Fraction(5, 2)
        return kept, [own_places[0] + step * number for number in range(len(kept) + 1)]

    def _order(self, frames: list[Frame]) -> str:
        is_flagged = self._cadence.heeds_flags and all(frame.interlaced_frame for frame in frames)
        return "auto" if is_flagged else self._cadence.order

    def _deinterlaced(self, frames: list[Frame]) -> list[Frame]:
        return _run(frames, f"bwdif=mode=send_field:parity={self._order(frames)}:deint=all")

    def _matched(self, frames: list[Frame], own: slice) -> list[Frame]:
        # fieldmatch compares 8-bit frames, and weaves its result from its second input. Used so,
        # it keeps back its last frame.
        graph = "split[a][b];[a]format=yuv420p[seen];[seen][b]fieldmatch=ppsrc=1:mode=pc_n_ub"
        matched = _run([*frames, frames[-1]], f"{graph}:order={self._order(frames)}")[own]
        # What fieldmatch flags as still combed is not deinterlaced, as much sharp film is among it.
        if own.start == 0 and len(frames) > 1 and starts_with_a_lone_field(frames, self._cadence):
            matched[0] = self._deinterlaced(frames[:2])[0]
        return matched

    def _decimated(self, matched: list[Frame], last_result: list[Frame]) -> list[Frame]:
        # A cycle that is cut off may have no repeat, so there a frame must be a near copy to go.
        has_repeat = len(matched) == CYCLE and (last_result or self._cadence.is_forced)
        seen = [*last_result, *matched]
        graph = f"decimate=cycle={max(len(seen), 2)}:mixed=1:dupthresh={100 if has_repeat else 3}"
        return _run(seen, graph)[len(last_result) :]

    def _pattern(self, frames: list[Frame]) -> Pattern:
        """The film's usual pattern, unless this cycle clearly shows another."""
        treatment = self._cadence.treatment
        if treatment is Treatment.INTERLACED:
            return Pattern.VIDEO
        if self._cadence.is_forced:
            return Pattern.PULLDOWN
        pattern, motion = examine(frames)
        if treatment is Treatment.MIXED:
            return Pattern.VIDEO if pattern is Pattern.UNSURE else pattern or Pattern.WHOLE
        is_clear = motion >= CLEAR_MOTION and len(frames) > CYCLE
        if pattern and is_clear:
            return Pattern.WHOLE if pattern is Pattern.UNSURE else pattern
        return Pattern.PULLDOWN if self._is_film else Pattern.SHIFTED


def _run(frames: list[Frame], graph: str) -> list[Frame]:
    """Filters that join two inputs need times that rise, and new times are given afterwards."""
    return list(Filters(frames[0], "setpts=N", graph).apply(frames))


def _without_soft_pulldown(places: list[Fraction]) -> list[Fraction]:
    """Frames that last two and three fields in turn come to last two and a half each."""
    steady = list(places)
    for number in range(1, len(places)):
        before = round(places[number] - places[number - 1])
        after = (
            round(places[number + 1] - places[number]) if number + 1 < len(places) else 5 - before
        )
        # Either frame of a pair could move. The one that stays is in step with the film's first.
        phase = round(places[number]) % 5
        if (before, after) == (2, 3) and phase != 0:
            steady[number] += Fraction(1, 2)
        elif (before, after) == (3, 2) and phase == 3:
            steady[number] -= Fraction(1, 2)
    return steady
