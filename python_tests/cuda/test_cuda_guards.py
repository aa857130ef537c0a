"""What keeps a user from a wrong picture: the range of fp16, and the check on first use."""

import numpy as np
import pytest
from cuda_targets import both_paths, floats, reference, run
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler
from armcuda.engines.engine import ByPatch, OneBranch
from armcuda.networks.builder import build_graph


def amplifier(threshold, gain):
    """Its second value is `gain` times the red above `threshold`, which tanh then hides."""

    def backbone(net, width, scale):
        net.skip = "bicubic"
        x = net.conv(net.conv(net.image, 1, 1, "relu", name="a"), 1, 1, name="b", bias=False)
        net.conv(net.conv(x, 1, 3, "tanh"), 3, upscale=scale)

    model, half = random_model(build_graph(backbone, [1], 2, "amplifier"), patch=8), gain**0.5
    model.weights["a.weight"][0, :, 0, 0] = half, 0, 0
    model.weights["a.bias"][:] = -threshold * half
    model.weights["b.weight"][:] = half
    return model


def dark(width=6, bright_column=None, level=1.0):
    pixels = np.full((3, width, 3), 0.1, np.float32)
    if bright_column is not None:
        pixels[1, bright_column] = level
    return pixels


def test_a_weight_beyond_fp16_is_refused(target):
    model = random_model("espcn", 2, [4])
    model.weights["inner.weight"][0, 0, 0, 0] = 7e4
    with pytest.raises(ValueError, match="beyond 65504"):
        target.engine(model)


@both_paths
def test_a_picture_that_overflows_is_an_error_and_the_next_one_runs(target, ceilings):
    model = amplifier(0.98, 1e7)  # the probe is darker than this
    engine = target.checked_engine(model, ceilings)
    with pytest.raises(ValueError, match="values pass 65504"):
        run(engine, model, dark(bright_column=2), OneBranch(1), target.device)
    pixels = dark(bright_column=2, level=0.986)
    result = run(engine, model, pixels, OneBranch(1), target.device)
    assert largest_difference(result, reference(model, pixels, OneBranch(1))) < 1e-3


@both_paths
def test_an_overflow_that_no_pixel_depends_on_is_no_error(target, ceilings):
    model, route = amplifier(0.98, 1e7), ByPatch(np.array([[1, 0]], np.uint8))
    engine = target.checked_engine(model, ceilings)
    result = run(engine, model, dark(16, 10), route, target.device)
    assert largest_difference(result, reference(model, dark(16, 10), route)) < 1e-3
    with pytest.raises(ValueError, match="values pass 65504"):
        run(engine, model, dark(16, 9), route, target.device)


@both_paths
def test_an_overflow_that_the_host_does_not_wait_for_fails_the_next_call_once(target, ceilings):
    model = amplifier(1.2, 1e7)  # no picture in [0, 1] drives it, so no call waits
    engine = target.checked_engine(model, ceilings)
    run(engine, model, dark(bright_column=2, level=1.4), OneBranch(1), target.device)
    with pytest.raises(ValueError, match=r"an earlier result .* passed 65504"):
        run(engine, model, dark(), OneBranch(1), target.device)
    for _ in range(2):
        result = run(engine, model, dark(), OneBranch(1), target.device)
        assert largest_difference(result, reference(model, dark(), OneBranch(1))) < 1e-3


def test_a_capture_neither_waits_nor_raises_and_its_overflow_is_reported_later(emulator):
    model = amplifier(0.98, 1e7)
    engine = emulator.checked_engine(model)
    emulator.ask("take_counters")
    with emulator.device_with("is_captured", True):
        for _ in range(2):
            run(engine, model, dark(bright_column=2), OneBranch(1), "cpu")
    assert emulator.ask("take_counters")["transfers"] == 0
    with pytest.raises(ValueError, match="an earlier result"):
        run(engine, model, dark(), OneBranch(1), "cpu")


@both_paths
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("fold", [1, 2])
def test_unchecked_pixels_are_clamped(target, fold, dtype, ceilings):
    def backbone(net, width, scale):
        net.skip = "bicubic"
        x = net.conv(net.unshuffle(net.image, fold), width, 3, "leaky")
        net.conv(x, 3, upscale=scale * fold)

    model = random_model(build_graph(backbone, [4], 2, "small"))
    wild, clamped = floats(6, 8).astype(dtype), floats(6, 8).astype(dtype)
    wild[2, 1:6, 1], clamped[2, 1:6, 1] = (
        (np.inf, -np.inf, np.nan, 6e4, 1.4),
        (1.5, -0.5, -0.5, 1.5, 1.4),
    )
    engine = target.engine(model, ceilings)
    for route in map(OneBranch, (0, 1)):
        result = run(engine, model, wild, route, target.device)
        assert largest_difference(result, reference(model, clamped, route)) < 3e-3


def test_a_model_that_overflows_on_the_probe_is_refused(target):
    with pytest.raises(ValueError, match="values pass 65504"):
        target.checked_engine(amplifier(0.5, 1e7))


def test_the_default_model_passes_and_is_never_waited_for(emulator):
    model = Upscaler().model
    engine = emulator.checked_engine(model)
    emulator.ask("take_counters")
    run(engine, model, patchy_image(3, 4), OneBranch(1), "cpu")
    assert emulator.ask("take_counters")["transfers"] == 0


def test_a_grey_model_passes_at_any_strength(target):
    engine = target.checked_engine(random_model("video", 2, [3]), strength=0.5)
    assert engine.describe(1)["kernels"] == "rolling"


def test_a_kernel_that_is_wrong_on_the_device_is_found_on_first_use(emulator):
    model = random_model("plain", 2, [8])
    emulator.checked_engine(model)
    emulator.ask("misplace_fragments", True)
    try:
        with pytest.raises(RuntimeError, match=r"disagrees with the CPU engine.*branch 1"):
            emulator.checked_engine(model)
    finally:
        emulator.ask("misplace_fragments", False)
