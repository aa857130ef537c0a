"""How the CPU's kernels are called: with which instructions and threads, and as jobs that stop."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

from armcuda import _cpu, progress

Result = TypeVar("Result")

# Short enough for Ctrl-C to seem immediate, and long beside a wait for the GIL.
TURN_MS = 100

_USABLE = _cpu.instruction_sets()
_CGROUP = Path("/sys/fs/cgroup")
_single_threaded = ContextVar("single_threaded", default=False)


def finish(job: _cpu.Job[Result], share: float | None = None) -> Result:
    """Runs a job in turns, between which Ctrl-C and progress observers may raise.

    No thread touches the job's images once this has returned or raised. A job that is a small part
    of its call reports `share` in place of its own: 0 before the main work, and 1 after it.
    """
    with job:
        while not job.advance(TURN_MS):
            progress.report(job.share_done() if share is None else share)
    return job.result()


def instruction_set() -> str:
    """The best that this processor runs, unless `ARMCUDA_ISA` names another."""
    chosen = os.environ.get("ARMCUDA_ISA") or _USABLE[0]
    if chosen not in _USABLE:
        raise ValueError(f"ARMCUDA_ISA is {chosen!r}, but this machine runs {', '.join(_USABLE)}")
    return chosen


def thread_count(asked: int | None) -> int:
    """How many threads a job gets."""
    return 1 if _single_threaded.get() else asked or default_threads()


@contextmanager
def single_threaded() -> Iterator[None]:
    """This thread's jobs get no helpers. For a caller that spreads small images over threads."""
    token = _single_threaded.set(True)
    try:
        yield
    finally:
        _single_threaded.reset(token)


def default_threads() -> int:
    """One in a DataLoader's worker, else `OMP_NUM_THREADS`, else the cores that we may use."""
    # Another thread may be half way through importing it.
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if worker_info is not None and worker_info() is not None:
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), _container_cores(_CGROUP))
    return os.cpu_count() or 1


@cache
def _container_cores(cgroup: Path) -> int:
    """The quota of processor time, in version 2 of cgroups and then in version 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
        except (OSError, ValueError):  # no such version, or a quota of "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return sys.maxsize
