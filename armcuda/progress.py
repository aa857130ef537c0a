"""Lets a caller watch long work, and stop it.

Long work calls `report` several times a second. An observer stops it by raising, and Python
handles Ctrl-C at the same moments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Observer = Callable[[float], object]

_observer: ContextVar[Observer] = ContextVar("observer", default=lambda _share: None)


def report(share: float) -> None:
    """Says how much of the current work is done, from 0 to 1."""
    _observer.get()(share)


def observer() -> Observer:
    """Where this thread's reports go now."""
    return _observer.get()


@contextmanager
def observed(observer: Observer) -> Iterator[None]:
    """Sends this thread's reports to `observer`."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def part(start: float, end: float) -> AbstractContextManager[None]:
    """Counts the work inside as this stretch of the work around it."""
    if (start, end) == (0, 1):
        return nullcontext()
    outer = _observer.get()
    return observed(lambda share: outer(start + share * (end - start)))
