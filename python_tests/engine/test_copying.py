"""The native copy, with blocks and masks, against numpy."""

import numpy as np
import pytest

from armcuda import _cpu
from armcuda.images.views import Image
from armcuda.native import finish


@pytest.mark.parametrize("kind", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize(
    "channels", [np.s_[:], np.s_[:3], np.s_[3:], np.s_[2:], np.s_[2::-1]], ids=str
)
def test_a_copy_fills_its_cells_with_blocks_and_touches_nothing_else(kind, channels):
    rng = np.random.default_rng(0)
    for factor, cell in (1, 0), (1, 5), (3, 0), (3, 1), (4, 7):
        source = rng.integers(1, 200, (9, 13, 4)).astype(kind)[:, :, channels]
        canvas = np.zeros((9 * factor, 13 * factor, 4), kind)
        expected, where = canvas.copy(), None
        expected[:, :, channels] = source.repeat(factor, 0).repeat(factor, 1)
        if cell:
            where = rng.random([-(-side // cell) for side in canvas.shape[:2]]) < 0.6
            expected[~where.repeat(cell, 0).repeat(cell, 1)[: 9 * factor, : 13 * factor]] = 0
        images = Image(source).native(), Image(canvas[:, :, channels]).native()
        finish(_cpu.copying(*images, 2, where=where, cell=cell or 1))
        assert np.array_equal(canvas, expected)
