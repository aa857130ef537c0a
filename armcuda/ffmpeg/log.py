"""FFmpeg's log, which is the only place where PyAV shows some facts, and most damage."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av.logging

Messages = list[tuple[int, str, str]]  # level, the name of who logged it, text
_QUIET = -8  # AV_LOG_QUIET
_one_at_a_time = threading.RLock()  # the log's settings belong to the whole process


@contextmanager
def captured() -> Iterator[Messages]:
    """Collects what FFmpeg logs on this thread and, on leaving, what its other threads logged."""
    capture = av.logging.Capture
    with _one_at_a_time, capture(local=False) as from_others, capture() as messages:
        level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.INFO)
        av.logging.set_skip_repeated(False)
        try:
            yield messages
        finally:
            _restore(level)
            av.logging.set_skip_repeated(skip_repeated)
            messages += from_others


def _restore(level: int | None) -> None:
    """PyAV's own way to be silent, None, fails for a message that another thread has under way."""
    av.logging.set_level(_QUIET if level is None else level)
    if level in (None, _QUIET):
        av.logging.restore_default_callback()  # which, unlike PyAV's, needs no lock of Python's
        av.logging.set_libav_level(_QUIET)


def text(messages: Messages) -> str:
    return "".join(message for _, _, message in messages)


def errors(messages: Messages, *loggers: str) -> list[str]:
    return [
        message.strip()
        for level, name, message in messages
        if level <= av.logging.ERROR and (name in loggers or not loggers)
    ]


def cause(error: Exception, messages: Messages) -> str:
    """FFmpeg's exceptions say little more than "Invalid argument". Its log says why."""
    return next(iter(errors(messages)), getattr(error, "strerror", None) or str(error))
