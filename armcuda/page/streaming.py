"""Replies that report progress, and whose work stops when the browser no longer listens."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, wait
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from armcuda import progress

HEARTBEAT_SECONDS = 0.025  # only a write reveals that the browser has gone

Result = TypeVar("Result")
Reply = dict[str, Any] | NDArray[np.uint8]


class Job(Generic[Result]):
    """Work in another thread. It ends at its next report once it, or the session, is stopped."""

    def __init__(self, work: Callable[[], Result], pool: Executor, ending: threading.Event) -> None:
        self.share, self.stopped, self._ending = 0.0, False, ending
        self.future: Future[Result] = pool.submit(self._run, work)

    def _run(self, work: Callable[[], Result]) -> Result:
        with progress.observed(self._observe):
            progress.report(0)
            return work()

    def _observe(self, share: float) -> None:
        if self.stopped or self._ending.is_set():
            raise CancelledError
        self.share = share


def stream(start: Callable[[], Job[Reply]], explain: Callable[[Exception], str]) -> Iterator[bytes]:
    """Lines of JSON: numbers for progress, then an object. If that has `pixels`, RGBA follows."""
    job = start()
    try:
        while not wait([job.future], HEARTBEAT_SECONDS).done:
            yield _line(round(job.share, 2))
    finally:
        job.stopped = True
    try:
        reply = job.future.result()
    except Exception as error:  # codecs and guest runtimes raise all manner of things
        reply = {"error": explain(error)}
    if isinstance(reply, dict):
        yield _line(reply)
    else:
        image = Image.fromarray(reply)
        yield _line({"pixels": image.size})
        yield image.convert("RGBA").tobytes()


def _line(value: object) -> bytes:
    return f"{json.dumps(value)}\n".encode()
