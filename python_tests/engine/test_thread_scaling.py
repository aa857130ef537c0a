"""How work spreads over many cores, by the engine's own count."""

import numpy as np
import pytest
from support import random_model

from armcuda.inference.cpu_engine import CpuEngine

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
