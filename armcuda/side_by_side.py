"""Runs work that is too small for several threads, with one thread for each piece."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from armcuda import progress
from armcuda.native import TURN_MS, single_threaded


def run_side_by_side(pieces: Sequence[Callable[[], object]], threads: int) -> None:
    stopping = threading.Event()

    def check_stop(_share: float) -> None:
        if stopping.is_set():
            raise CancelledError

    def run(piece: Callable[[], object]) -> None:
        with single_threaded(), progress.observed(check_stop):
            piece()

    with ThreadPoolExecutor(threads, "armcuda-batch") as pool:
        try:
            pending = {pool.submit(run, piece) for piece in pieces}
            while pending:
                done, pending = wait(pending, TURN_MS / 1000, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                progress.report(1 - len(pending) / len(pieces))
        finally:
            stopping.set()
