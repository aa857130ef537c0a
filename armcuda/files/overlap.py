"""Running work beside other work, and leaving it when the run is stopped."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from armcuda import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.3  # in which stopped work can reach its next report


class Watch:
    """An observer for another thread. It keeps the highest share, and raises once it is stopped."""

    def __init__(self) -> None:
        self.share, self.stopped = 0.0, False

    def __call__(self, share: float = 0) -> None:
        self.share = max(self.share, share)
        if self.stopped:
            raise CancelledError

    def watching(self, work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """The work as a call for any thread, with this thread's other context."""

        def watched() -> Result:
            with progress.observed(self):
                return work(*arguments)

        context = copy_context()
        return lambda: context.run(watched)


def interruptibly(
    work: Callable[..., Result], *arguments: Any, watch: Watch | None = None
) -> Result:
    """Runs work that may block in a codec or on a pipe, and passes its progress on.

    If a signal or the observer stops this thread, the work is left to end on its own. So it must
    make no file, and write only to one that the caller closes.
    """
    watch, outcome = watch or Watch(), Future[Result]()
    call = watch.watching(work, *arguments)

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="armcuda-interruptible", daemon=True).start()
    try:
        while not wait([outcome], POLL_SECONDS).done:
            progress.report(watch.share)
        return outcome.result()
    finally:
        watch.stopped = True
        wait([outcome], _GRACE_SECONDS)


@contextmanager
def ahead(items: Generator[Item, None, None], depth: int = 2) -> Iterator[Iterator[Item]]:
    """The same items, made on another thread at most `depth` ahead of the one in use.

    On leaving, that thread has stopped, so what it read from can be closed.
    """
    thread, watch = ThreadPoolExecutor(1, "armcuda-stage"), Watch()
    advance = watch.watching(next, items, None)

    def taken() -> Iterator[Item]:
        coming: deque[Future[Any]] = deque(thread.submit(advance) for _ in range(depth))
        while True:
            progress.report(watch.share)
            if wait([coming[0]], POLL_SECONDS).done:
                if (item := coming.popleft().result()) is None:
                    return
                coming.append(thread.submit(advance))
                yield item

    try:
        yield taken()
    finally:
        watch.stopped = True
        thread.shutdown(cancel_futures=True)
        items.close()


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on several threads, which takes no more items than they need."""
    with ThreadPoolExecutor(threads, "armcuda-band") as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
