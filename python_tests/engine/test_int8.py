"""The int8 engine, against its naive twin and against fp32."""

import numpy as np
import pytest
from int8_twin import expected_result, integer_networks, random_case

from armcuda import _cpu
from armcuda.inference.images import Image

KERNELS = [name for name, _, has_int8 in _cpu.plane_kernels() if has_int8]


@pytest.mark.parametrize("seed", range(24))
def test_every_instruction_set_gives_the_bits_of_the_naive_twin(seed):
    model, plane, branches = random_case(seed)
    expected = expected_result(model, plane, branches, untouched=77)
    step = 1 + (seed % 5 == 4)  # as in a picture with alpha
    source = Image(plane.repeat(step, 1)[:, ::step, None])
    for name in KERNELS:
        engine = _cpu.Int8Engine(integer_networks(model), model.scale, name)
        for threads in (1, 3):
            canvas = np.full((len(expected), step * expected.shape[1] + 70), 77, plane.dtype)
            target = Image(canvas[:, :-70:step, None])
            engine.upscale(source.native(), target.native(), model.patch, branches, threads)
            assert np.array_equal(target.pixels[:, :, 0], expected), name
            target.pixels[:] = 77
            assert (canvas == 77).all()
