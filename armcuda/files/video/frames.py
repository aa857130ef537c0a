"""The frames that the network gets: decoded, whole, cropped, of one format, and filtered."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, groupby, islice

import av

from armcuda.ffmpeg import Frame, log
from armcuda.ffmpeg.compat import fraction
from armcuda.ffmpeg.filtering import Filters, showinfo_fields
from armcuda.files.video.cadence import find_cadence
from armcuda.files.video.damage import Damage
from armcuda.files.video.decoding import Decoder
from armcuda.files.video.fields import FieldHandler
from armcuda.files.video.pixels import FrameFormat, conversion
from armcuda.files.video.source import Source
from armcuda.files.video.survey import Survey, survey
from armcuda.files.video.timeline import Window
from armcuda.images.size import Size

_LONG_FRAME = 0.25  # seconds; such a frame is cut off at a preview's end


class Frames:
    """Can be read many times, always with the same frames. Their times are the result's."""

    def __init__(
        self,
        source: Source,
        first: Frame,
        found: Survey,
        window: Window,
        damage: Damage,
        fields: str,
        graph: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._source, self._survey, self._window = source, found, window
        self._damage, self._threads = damage, threads
        self._first_size = first.width, first.height
        self.unfiltered = cropped_format(source, first, source.aspect)
        first_time = (first.best_effort_timestamp or 0) * source.time_base
        self.cadence = find_cadence(source, first, fields)
        self._fields = FieldHandler(self.cadence, source.rate, first_time)
        self.format, self.rate = self.unfiltered, self._fields.rate
        self.time_base = self._fields.time_base or source.time_base
        self.start = Fraction(0) if window.is_part else first_time - window.origin
        self._decoder: Decoder | None = None
        self._graphs: list[str] = []
        if graph:
            self._take_filter(graph)

    @cached_property
    def seconds(self) -> float:
        """Of the whole film."""
        source = self._source
        if source.seconds and not source.is_length_estimated:
            return source.seconds
        is_known = self._survey.seconds and not self._window.is_part
        found = self._survey if is_known else survey(source, Window(), Damage(source, salvage=True))
        return float(found.seconds)

    @property
    def mean_step(self) -> float:
        """Seconds from one frame to the next."""
        return max(self._survey.mean_step, float(1 / self.rate))

    @contextmanager
    def read(self) -> Iterator[Iterator[Frame]]:
        with self._read_unfiltered(self._window) as frames:
            yield _rising(self._filtered(frames) if self._graphs else frames)

    def skip_to(self, time: Fraction) -> None:
        """Tells the open reading that earlier frames are not needed. Some may still come."""
        if self._decoder and not self._graphs:  # a user's filter may remember any earlier frame
            self._decoder.skip_to(time + self._window.origin)

    def at(self, seconds: Fraction, most_frames: int | None = None) -> Frame:
        """The frame that shows so long after the film's start, before any filter of the user's.

        With `most_frames`, an earlier one if it would take more than that many to get there.
        """
        source, damage = self._source, Damage(self._source, salvage=True)
        time = source.start + seconds
        for lead_in in (0.2, 2, 20, 2 * float(seconds)):  # a seek may land after the key frame
            window, shown = Window(time, lead_in=lead_in), None
            with source.film.open() as container:
                decoder = Decoder(container, source, Survey(source.rate), window, damage)
                for frame in islice(self._uniform(decoder, damage), most_frames):
                    is_later = frame.pts * frame.time_base > time + Fraction(1, 1000)
                    if shown is None and (not is_later or lead_in >= seconds):
                        shown = frame
                    if is_later:
                        break
                    shown = frame
            if shown is not None:
                return shown
        raise ValueError(f"it has no frame at {float(seconds):.1f} s")

    def samples(self, count: int) -> list[Frame]:
        """From all over the film, before any filter, and the same for any part of it."""
        step = Fraction(self.seconds) / count
        # Each goes further past its key frame, as a short film may have only one.
        return [self.at(step * (2 * n + 1) / 2, most_frames=1 + n) for n in range(count)]

    @contextmanager
    def _read_unfiltered(self, window: Window) -> Iterator[Iterator[Frame]]:
        with self._source.film.open() as container:
            self._decoder = Decoder(container, self._source, self._survey, window, self._damage)
            yield _within(window, self._uniform(self._decoder, self._damage))

    def _uniform(self, decoder: Decoder, damage: Damage) -> Iterator[Frame]:
        """A recording may change its size, format or colour on the way."""
        for _, run in groupby(decoder, _kind):
            first, frames = _peeked(run)
            size = first.width, first.height
            aspect = self._source.aspect if size == self._first_size else _aspect(first)
            old = cropped_format(self._source, first, aspect)
            first, frames = _peeked(self._fields.whole_frames(_tagged(frames, old)))
            graphs = self._graphs_to_conform(first, old, damage)
            yield from Filters(first, *graphs).apply(frames) if graphs else frames

    def _graphs_to_conform(self, frame: Frame, old: FrameFormat, damage: Damage) -> list[str]:
        new, graphs = self.unfiltered, []
        left, _, top, _ = self._source.crop
        if old.size != (frame.width, frame.height):
            graphs.append(f"crop={old.size[0]}:{old.size[1]}:{left}:{top}:exact=1")
        fitted = _fitted(old, new)
        if fitted != new.size:
            damage.notes["shape"] = (
                f"its picture changes shape to {old.size}, which is fitted and padded"
            )
        colours = [(each.working_matrix, each.range) for each in (old, new)]
        if old.size != new.size or frame.format.name != new.pixel_format or len(set(colours)) > 1:
            graphs.append(conversion(old, replace(new, size=fitted)))
        if fitted != new.size:
            graphs.append(f"pad={new.size[0]}:{new.size[1]}:-1:-1")
        return graphs

    def _take_filter(self, graph: str) -> None:
        """Runs the user's graph up to its first frame, to learn what it makes."""
        old = self.unfiltered
        graphs = [f"setfield=prog,setsar={old.aspect}:max=100000", graph]
        # A pipe keeps in memory what is read here, so it is not read as far as a preview's start.
        window = Window() if self._source.is_piped else self._window
        with log.captured() as messages, self._read_unfiltered(window) as frames:
            if (first := next(frames, None)) is None:
                raise ValueError("it has no frame in the time asked for")
            try:
                filters = Filters(first, *graphs, "showinfo=checksum=0", rate=self.rate)
            except (ValueError, av.FFmpegError) as error:
                raise ValueError(f"the filter fails: {log.cause(error, messages)}") from error
            frame = next(filters.apply(chain([first], frames)), None)
        if frame is None:
            raise ValueError("the filter lets no frame through")
        rates = re.findall(r"config in time_base: \S+ frame_rate: (\d+)/(\d+)", log.text(messages))
        if rates and "0" not in rates[-1]:
            self.rate = Fraction(*map(int, rates[-1]))
        self.format = new = FrameFormat.of(frame, _aspect(frame))
        if new.matrix == old.working_matrix:
            self.format = replace(new, matrix=old.matrix)
        self.time_base = fraction(frame.time_base)
        self.start = (frame.pts or 0) * self.time_base
        self._graphs = [*graphs, conversion(new, new)]

    def _filtered(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        if (first := next(frames, None)) is None:
            return
        filters = Filters(first, *self._graphs, rate=self._fields.rate, threads=self._threads)
        period = max(round(1 / (self.rate * self.time_base)), 1)
        for frame in filters.apply(chain([first], frames)):
            frame.pts, frame.duration = frame.pts or 0, frame.duration or period
            yield frame


def cropped_format(source: Source, frame: Frame, aspect: Fraction) -> FrameFormat:
    """Without the border that the container hides."""
    left, right, top, bottom = source.crop
    whole, size = (
        FrameFormat.of(frame, aspect),
        Size(frame.width - left - right, frame.height - top - bottom),
    )
    return replace(whole, size=size) if min(size) > 0 else whole


def _rising(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Muxers refuse two frames at one time, which a filter or a broken clock may give."""
    last = None
    for frame in frames:
        last = frame.pts = frame.pts if last is None else max(frame.pts, last + 1)
        yield frame


def _peeked(frames: Iterator[Frame]) -> tuple[Frame, Iterator[Frame]]:
    first = next(frames)
    return first, chain([first], frames)


def _kind(frame: Frame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


def _aspect(frame: Frame) -> Fraction:
    return Fraction(showinfo_fields(frame)["sar"]) or Fraction(1)


def _tagged(frames: Iterable[Frame], described: FrameFormat) -> Iterator[Frame]:
    for frame in frames:
        described.tag_for_work(frame)
        yield frame


def _fitted(old: FrameFormat, new: FrameFormat) -> Size:
    """The largest size within `new` that shows a picture of `old` in its true shape."""
    (width, height), (new_width, new_height) = old.size, new.size
    widening = (width * old.aspect / height) / (new_width * new.aspect / new_height)
    if abs(widening - 1) < 0.03:  # as between 704 and 720 pixels of one broadcast
        return new.size
    if widening > 1:
        return Size(new_width, max(round(new_height / widening / 2), 1) * 2)
    return Size(max(round(new_width * widening / 2), 1) * 2, new_height)


def _within(window: Window, frames: Iterator[Frame]) -> Iterator[Frame]:
    for frame in frames:
        time = frame.pts * frame.time_base
        if not window.is_before(time) and not window.is_after(time):
            if window.end is not None and frame.duration * frame.time_base > _LONG_FRAME:
                frame.duration = min(frame.duration, round((window.end - time) / frame.time_base))
            frame.pts -= window.shift(frame.time_base)
            yield frame
