"""Native work reports its progress and stops when told."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from int8_twin import colour_model, video_model
from support import patchy_image, random_model

from armcuda import Upscaler, _cpu, native, progress
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import ByPatch
from armcuda.images.frames.planes import Plane, Resampling, resample, resampling
from armcuda.images.interpolation import interpolate
from armcuda.images.lanczos import resize
from armcuda.images.scores import edge_scores, value_range
from armcuda.images.views import Image

PICTURE = patchy_image(200, 300) | 1
PLANE = PICTURE[:, :, :1].copy()
PLAN = ByPatch(np.random.default_rng(0).integers(3, size=(13, 19), dtype=np.uint8))
MODEL = random_model("plain", 2, (8, 16), 16)


class StopError(Exception):
    pass


def stop(_share):
    raise StopError


@pytest.fixture
def short_turns(monkeypatch):
    """Call it to make each step a turn, so that no test depends on how long its work takes."""
    return lambda: monkeypatch.setattr(native, "TURN_MS", 0)


def writers(threads):
    """Each fills an array of 400x600 pixels."""
    floats, bytes_ = CpuEngine(MODEL, threads), CpuEngine(video_model(2, patch=16), threads)
    colours = CpuEngine(colour_model(patch=16), threads)
    return {
        "colour": lambda out: colours.upscale(Image(PICTURE), Image(out), PLAN),
        "float": lambda out: floats.upscale(Image(PICTURE), Image(out), PLAN),
        "int8": lambda out: bytes_.upscale(Image(PLANE), Image(out[:, :, :1]), PLAN),
        "bicubic": lambda out: interpolate(Image(PICTURE), Image(out), threads),
        "lanczos": lambda out: resize(Image(PICTURE), Image(out), wrap=False, threads=threads),
    }


def blank():
    return np.zeros((400, 600, 3), np.uint8)


@pytest.mark.parametrize("name", writers(1))
@pytest.mark.parametrize("threads", [1, 3])
def test_a_stopped_call_writes_no_more_and_turns_change_no_result(short_turns, name, threads):
    write, whole, cut, again, shares = writers(threads)[name], blank(), blank(), blank(), []
    write(whole)
    short_turns()
    # Helpers may have done it all before this thread's first turn ends.
    with progress.observed(stop), suppress(StopError):
        write(cut)
    at_the_stop = cut.copy()
    assert threads > 1 or np.count_nonzero(cut) < np.count_nonzero(whole) / 2
    time.sleep(0.02)
    assert np.array_equal(cut, at_the_stop)
    with progress.observed(shares.append):
        write(again)
    assert np.array_equal(again, whole)
    assert all(0 <= share <= 1 for share in shares)


@pytest.mark.parametrize("name", ["float", "int8"])
def test_a_networks_progress_rises_evenly(short_turns, name):
    write, shares = writers(1)[name], []
    short_turns()
    with progress.observed(shares.append):
        write(blank())
    assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.1
    assert shares[0] < 0.1 and shares[-1] > 0.9


def small_jobs():
    isa, large = native.instruction_set(), Image(np.tile(PICTURE, (8, 1, 1)))
    planner = _cpu.Planner([[], [(1, 3, 10.0)], [(1, 20, 50.0)]], 1)
    scores = np.random.default_rng(0).integers(1000, size=(40, 50), dtype=np.int32)
    quality = np.outer([0, 1, 1.5], np.arange(1.0, 9))
    grid = 320, 400, 8
    return {
        "scores": lambda: edge_scores(large, 32, "sobel", 1),
        "range": lambda: value_range(large),
        "packing": lambda: native.finish(_cpu.packing(MODEL.programs(), isa, False, 1)) and None,
        "cost": lambda: native.finish(planner.costing(*grid, (scores % 3).astype(np.uint8))),
        "plan": lambda: native.finish(planner.spending(*grid, scores, (0, 1000, 8), quality, 0.4)),
    }


@pytest.mark.parametrize("name", small_jobs())
def test_the_work_around_a_network_stops_too(short_turns, name):
    call = small_jobs()[name]
    expected = call()
    short_turns()
    with progress.observed(stop), pytest.raises(StopError):
        call()
    np.testing.assert_equal(call(), expected)


def test_a_cancelled_job_has_no_result():
    job = _cpu.packing(MODEL.programs(), native.instruction_set(), False, 1)
    with job:
        assert not job.advance(0)
    with pytest.raises(RuntimeError, match="cancelled"):
        job.advance(100)
    with pytest.raises(ValueError, match="not done"):
        job.result()


def test_ctrl_c_stops_a_call_that_would_take_many_seconds():
    image, out = np.full((1500, 1500, 3), 99, np.uint8), np.zeros((3000, 3000, 3), np.uint8)
    upscaler = Upscaler(random_model("srresnet", 2, (24,)), threads=2, precision="fp32")
    image[:, :, 0] = 98

    def interrupt_once_begun():
        while not out[::32, ::32, 0].any():
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt_once_begun, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            upscaler(image, branch=-1, out=out)
    finally:
        signal.signal(signal.SIGINT, before)
    assert np.count_nonzero(out[::50, ::50, 0]) < 60 * 60 / 2


def test_stopping_one_threads_call_leaves_the_others_alone(short_turns):
    write, whole = writers(3)["float"], blank()
    write(whole)
    short_turns()

    def call(index):
        out = blank()
        with progress.observed(stop if index % 2 else bool), suppress(StopError):
            write(out)
        return out

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(out, whole) for out in list(pool.map(call, range(8)))[::2])


def test_planes_are_resampled_while_the_caller_does_something_else():
    source = Plane.of(PLANE[:, :, 0])
    whole, early, never = (Plane.of(np.zeros((400, 600), np.uint8)) for _ in range(3))
    resample([Resampling.between(source, whole)], wrap=False, threads=1)
    with resampling([Resampling.between(source, early)], wrap=False, threads=2):
        deadline = time.monotonic() + 60
        while not early.samples.any() and time.monotonic() < deadline:
            time.sleep(0.001)
        assert early.samples.any()
    assert np.array_equal(early.samples, whole.samples)
    with (
        suppress(StopError),
        resampling([Resampling.between(source, never)], wrap=False, threads=1),
    ):
        raise StopError
    assert not never.samples.any()
