"""Runs FFmpeg's filters. PyAV has no parser for their graphs, so this has one."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av

from armcuda.ffmpeg import Frame, log

_LABELS = r"(?:\s*\[[^\]]+\])*"
_FILTER = re.compile(
    rf"(?P<inputs>{_LABELS})\s*(?P<name>\w+)(?:@\w+)?\s*"
    r"(?:=(?P<options>(?:\\.|'[^']*'|[^\\'\[\],;])*))?"
    rf"(?P<outputs>{_LABELS})\s*(?P<separator>[,;]|\Z)\s*",
    re.DOTALL,
)


class _Pad(NamedTuple):
    node: Any
    number: int


class Filters:
    """Graphs in FFmpeg's syntax, one after the other. Each is parsed by itself."""

    def __init__(
        self, like: Frame, *graphs: str, rate: Fraction = Fraction(25), threads: int | None = 1
    ) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = threads or 0
        source = graph.add(
            "buffer",
            video_size=f"{like.width}x{like.height}",
            pix_fmt=like.format.name,
            colorspace=str(like.colorspace),
            range=str(like.color_range),
            time_base=str(like.time_base or 1),
            frame_rate=str(rate),
        )
        last = _Pad(source, 0)
        for text in graphs:
            first, following = _add(graph, text)
            _link(last, first)
            last = following
        _link(last, _Pad(graph.add("buffersink"), 0))
        graph.configure()
        self._has_ended = False

    def __del__(self) -> None:
        # A graph and its filters refer to each other, so that its frames would wait for Python's
        # collector of cycles, which does not know how large they are.
        for registry in gc.get_referents(self._graph):
            if isinstance(registry, dict | list):
                registry.clear()

    def push(self, frame: Frame | None) -> Iterator[Frame]:
        """What comes out once this frame has gone in. None ends the input."""
        try:
            self._graph.vpush(frame)
            while True:
                yield self._graph.vpull()
        except av.BlockingIOError:
            return
        except av.EOFError:
            self._has_ended = True

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            yield from self.push(frame)
            if self._has_ended:
                return
        yield from self.push(None)


def showinfo_fields(frame: Frame) -> dict[str, str]:
    """What PyAV does not show: "cl" is the chroma's siting, "sar" the pixel's aspect, and "i" is
    "T" or "B" for the field that comes first."""
    with log.captured() as messages:
        list(Filters(frame, "sidedata=delete,showinfo=checksum=0").push(frame))
    return dict(re.findall(r" (cl|sar|i):(\S+)", log.text(messages)))


def _add(graph: Any, text: str) -> tuple[_Pad, _Pad]:
    """Adds a graph's filters, and returns its one open input and its one open output."""
    inputs: list[tuple[str | None, _Pad]] = []
    outputs: list[tuple[str | None, _Pad]] = []
    chained: list[_Pad] = []  # the outputs before a comma
    position = 0
    while position < len(text):
        found = _FILTER.match(text, position)
        if found is None:
            raise ValueError(f"{text[position:]!r} is not a filter")
        position = found.end()
        if found["name"] not in av.filter.filters_available:
            raise ValueError(f"PyAV's FFmpeg has no filter named {found['name']}")
        node = graph.add(found["name"], _unquoted(found["options"] or "") or None)
        for label, pad in _labelled(found["inputs"], node, len(node.inputs)):
            if label is None and chained:
                _link(chained.pop(0), pad)
            else:
                inputs.append((label, pad))
        outputs += [(None, pad) for pad in chained]
        made = _labelled(found["outputs"], node, len(node.outputs))
        goes_on = found["separator"] == ","
        chained = [pad for label, pad in made if label is None and goes_on]
        outputs += [(label, pad) for label, pad in made if label is not None or not goes_on]
    for label, pad in list(inputs):
        if match := next((each for each in outputs if label and each[0] == label), None):
            _link(match[1], pad)
            inputs.remove((label, pad))
            outputs.remove(match)
    if len(inputs) != 1 or len(outputs) != 1 or chained:
        raise ValueError("a filter graph must have one input and one output")
    return inputs[0][1], outputs[0][1]


def _labelled(labels: str, node: Any, pads: int) -> list[tuple[str | None, _Pad]]:
    names = re.findall(r"\[([^\]]+)\]", labels)
    if len(names) > pads:
        raise ValueError(f"{node.filter.name} has too many labels: {labels.strip()}")
    return [(names[n] if n < len(names) else None, _Pad(node, n)) for n in range(pads)]


def _unquoted(options: str) -> str:
    """Removes the graph's level of escaping. The filter itself removes the next."""
    return re.sub(r"(?s)\\(.)|'([^']*)'", lambda found: found[1] or found[2], options.strip())


def _link(output: _Pad, following: _Pad) -> None:
    output.node.link_to(following.node, output.number, following.number)
