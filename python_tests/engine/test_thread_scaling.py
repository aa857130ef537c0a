"""How work spreads over many cores, by the engine's own count."""

import subprocess
import sys

import numpy as np
import pytest
from support import random_model

from armcuda.engines.cpu import CpuEngine

FRAME, GRID = (540, 960), (17, 30)


@pytest.mark.parametrize(("backbone", "most_context"), [("plain", 0.08), ("restore", 0.12)])
def test_one_frame_keeps_32_cores_busy_at_no_further_cost(backbone, most_context):
    model = random_model(backbone)
    engine, plan = CpuEngine(model), np.full(GRID, model.graph.branches - 1, np.uint8)
    alone, shared = (engine.count_work(FRAME, plan, threads) for threads in (1, 32))
    assert alone.elapsed == pytest.approx(alone.total)
    assert shared.total == pytest.approx(alone.total)
    assert shared.total / shared.elapsed > 0.9 * 32
    assert shared.longest_task < shared.total / 1000
    assert 0 < shared.context < most_context * shared.total


@pytest.mark.skipif(sys.platform != "linux", reason="containers' quotas are Linux's")
def test_the_default_number_of_threads_keeps_to_a_containers_quota():
    code = """
import builtins, io, os
from armcuda.engines.cpu import default_threads

os.environ.pop("OMP_NUM_THREADS", None)
os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(64)
quota, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
os.path.exists = lambda path: path == quota or exists(path)
builtins.open = lambda path, *rest, **more: (
    io.StringIO("500000 100000") if path == quota else real_open(path, *rest, **more)
)
print(default_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "5"
