"""FFmpeg's log, which is the only place where PyAV shows some facts, and most damage."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import av.logging

Messages = list[tuple[int, str, str]]  # level, the name of who logged it, text
_QUIET = -8  # AV_LOG_QUIET

# The log's settings belong to the whole process. The first capture changes them, and the last
# one restores them.
_lock = threading.Lock()
_captures: set[object] = set()
_undo = ExitStack()


@contextmanager
def captured() -> Iterator[Messages]:
    """Collects what FFmpeg logs on this thread. What it logs on others meanwhile is dropped."""
    with av.logging.Capture() as messages:
        token = object()
        try:
            with _lock:
                if not _captures:
                    _undo.enter_context(av.logging.Capture(local=False))  # type: ignore[arg-type]
                    _undo.callback(_restore, av.logging.get_level(), av.logging.get_skip_repeated())
                    av.logging.set_level(av.logging.INFO)
                    av.logging.set_skip_repeated(False)
                _captures.add(token)
            yield messages
        finally:
            with _lock:
                _captures.discard(token)
                if not _captures:
                    _undo.close()


def _restore(level: int | None, skip_repeated: bool) -> None:
    """PyAV's own way to be silent, None, fails for a message that another thread has under way."""
    av.logging.set_level(_QUIET if level is None else level)
    av.logging.set_skip_repeated(skip_repeated)
    if level in (None, _QUIET):
        av.logging.restore_default_callback()  # which, unlike PyAV's, needs no lock of Python's
        av.logging.set_libav_level(_QUIET)


def _forget_other_threads() -> None:
    _captures.clear()
    _undo.close()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )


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
