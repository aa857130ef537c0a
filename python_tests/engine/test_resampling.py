"""The native resampler on pictures of each type and layout, and its twin in torch."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support import largest_difference
from test_frames import lanczos_matrix
from torch.utils._python_dispatch import TorchDispatchMode

from armcuda import _cpu
from armcuda.images.lanczos import resize, resize_in_torch, taps_between
from armcuda.images.views import Image

# The value of white, and the largest error as a share of it.
TYPES = {
    np.uint8: (255, 0.501 / 255),
    np.uint16: (65535, 0.6 / 65535),
    np.float16: (1, 2.5e-4),
    ml_dtypes.bfloat16: (1, 2e-3),
    np.float32: (1, 3e-6),
    np.float64: (1, 3e-6),
}
LAYOUTS = {
    "packed": lambda canvas: canvas[:, : canvas.shape[1] // 2],
    "strided": lambda canvas: canvas[:, ::2],
    "reversed": lambda canvas: canvas[::-1, : canvas.shape[1] // 2, ::-1],
    "planar": lambda canvas: canvas.reshape(2, -1, len(canvas), canvas.shape[1] // 2)[0].transpose(
        1, 2, 0
    ),
}


def expected_result(unit, shape, wrap):
    down, across = (
        lanczos_matrix((np.arange(new) + 0.5) * old / new - 0.5, old, old / new, wrap)
        for old, new in zip(unit.shape, shape, strict=False)
    )
    planes = unit.transpose(2, 0, 1)
    if len(planes) % 2:
        return np.dstack(down @ planes @ across.T).clip(0, 1)
    alpha = down @ planes[-1] @ across.T
    return np.dstack([*(down @ (planes[:-1] * planes[-1]) @ across.T / alpha), alpha]).clip(0, 1)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", TYPES)
def test_any_type_and_layout_matches_two_matrix_products(monkeypatch, kind, channels):
    rng, (white, tolerance) = np.random.default_rng([channels, [*TYPES].index(kind)]), TYPES[kind]
    for index, layout in enumerate(LAYOUTS.values()):
        before = [(9, 301), (301, 7), *rng.integers(1, 70, (2, 2))][(index + channels) % 4]
        ratios = rng.choice([0.1, 0.7, 0.75, 0.9, 1, 1.125, 2.3], 2)
        after, wrap = np.ceil(ratios * before).astype(int), bool(rng.integers(2))
        source = layout(np.empty((before[0], 2 * before[1], channels), kind))
        source[:] = rng.uniform(0.5, 1, source.shape) * white
        expected = expected_result(source.astype(float) / white, after, wrap)
        for isa in (name for name in _cpu.instruction_sets() if "-" not in name):
            monkeypatch.setenv("ARMCUDA_ISA", isa)
            canvas = np.zeros((after[0], 2 * after[1], channels), kind)
            target = layout(canvas)
            resize(Image(source), Image(target), wrap=wrap, threads=2)
            assert largest_difference(target.astype(float) / white, expected) < tolerance, isa
            target[:] = 0
            assert not canvas.astype(bool).any()


def test_clear_pixels_keep_their_colour_and_lend_none():
    source = np.zeros((20, 40, 4), np.uint8)
    source[:, :20], source[:, 20:] = (200, 10, 90, 255), (5, 250, 30, 0)
    target = np.empty((15, 30, 4), np.uint8)
    resize(Image(source), Image(target), wrap=False, threads=1)
    assert (target[target[:, :, 3] > 0][:, :3] == (200, 10, 90)).all()
    assert (target[:, 20:] == (5, 250, 30, 0)).all()


def test_a_window_is_that_part_of_the_whole_in_both_twins():
    source = np.random.default_rng(0).random((31, 45, 3), np.float32)
    whole, part = np.empty((23, 51, 3), np.float32), np.empty((6, 11, 3), np.float32)
    rows = tuple(each[17:] for each in taps_between(31, 23))
    columns = tuple(each[:11] for each in taps_between(45, 51))
    resize(Image(source), Image(whole), wrap=True, threads=1)
    resize(Image(source), Image(part), wrap=True, threads=1, rows=rows, columns=columns)
    tensor = torch.empty(part.shape)
    resize_in_torch(Image(torch.tensor(source)), Image(tensor), True, rows, columns)
    assert np.array_equal(part, whole[17:, :11])
    assert largest_difference(tensor.numpy(), part) < 1e-6


def test_the_torch_twin_is_exact_along_a_long_side():
    source = np.random.default_rng(0).random((1, 100_003, 1), np.float32)
    native, tensor = np.empty((1, 75_001, 1), np.float32), torch.empty(1, 75_001, 1)
    resize(Image(source), Image(native), wrap=False, threads=1)
    resize_in_torch(Image(torch.tensor(source)), Image(tensor), False)
    assert largest_difference(tensor.numpy(), native) < 1e-5


def test_the_torch_twin_takes_nothing_from_the_host():
    """A copy from there would wait for a GPU, and break the capture of a CUDA graph."""
    devices = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            assert "lift_fresh" not in str(function)  # what `torch.tensor` calls
            tensors = (each for each in (*arguments, result) if isinstance(each, torch.Tensor))
            devices.update(each.device.type for each in tensors)
            return result

    source, target = (torch.empty(side, side, 4, device="meta") for side in (12, 9))
    with Watch():
        resize(Image(source), Image(target), wrap=False, threads=1)
    assert devices == {"meta"}
