"""What every call of the CPU's kernels needs: an instruction set and a number of threads."""

from __future__ import annotations

import math
import os
import sys
from functools import cache
from pathlib import Path

from armcuda import _cpu

_USABLE = _cpu.instruction_sets()
_CGROUP = Path("/sys/fs/cgroup")


def instruction_set() -> str:
    """The best that this processor runs, unless `ARMCUDA_ISA` names another."""
    chosen = os.environ.get("ARMCUDA_ISA") or _USABLE[0]
    if chosen not in _USABLE:
        raise ValueError(f"ARMCUDA_ISA is {chosen!r}, but this machine runs {', '.join(_USABLE)}")
    return chosen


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
