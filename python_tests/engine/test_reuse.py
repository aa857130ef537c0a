"""A stream does not enlarge the same pixels twice."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler, _cpu
from armcuda import stream as stream_module
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import UNCHANGED
from armcuda.images.views import Image
from armcuda.native import finish
from armcuda.routing.reuse import LATER_FRAMES, changes_in_torch

MODEL = random_model("plain", 2, widths=(2, 3, 5), patch=16)


def moving_square(count, channels=3, size=(101, 135)):
    for index in range(count):
        frame = patchy_image(*size, 16, channels)
        frame[:20, :30, 3:] = 0
        top, left = 7 * index % size[0], 11 * index % size[1]
        frame[top : top + 6, left : left + 6] = patchy_image(*size, 16, channels, index + 1)[0, 0]
        yield frame


@pytest.fixture
def made(monkeypatch):
    """The branches of each call of the engine."""
    calls, upscale = [], CpuEngine.upscale

    def recording(engine, image, out, route):
        calls.append(getattr(route, "branches", None))
        upscale(engine, image, out, route)

    monkeypatch.setattr(CpuEngine, "upscale", recording)
    return calls


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 4),
    st.integers(0, 40),
    st.sampled_from(["uint8", "uint16", "float32", "float64"]),
    st.booleans(),
)
def test_a_patch_has_changed_if_a_sample_in_its_reach_has(
    height, width, channels, reach, dtype, planar
):
    rng = np.random.default_rng(height * width)
    last = rng.integers(1, 200, (height, width, channels)).astype(dtype)
    image = last.transpose(2, 0, 1).copy().transpose(1, 2, 0) if planar else last.copy()
    image[rng.integers(height), rng.integers(width), -1] += 1
    image[rng.integers(height), rng.integers(width), 0] += 1
    expected = [
        [
            (image != last)[
                max(y - reach, 0) : y + 8 + reach, max(x - reach, 0) : x + 8 + reach
            ].any()
            for x in range(0, width, 8)
        ]
        for y in range(0, height, 8)
    ]
    tensors = (Image(torch.tensor(each)) for each in (image, last))
    assert np.array_equal(changes_in_torch(*tensors, 8, reach), expected)
    assert np.array_equal(
        finish(_cpu.finding_changes(Image(image).native(), Image(last).native(), 8, reach)),
        expected,
    )
    assert np.array_equal(last, image)


@pytest.mark.parametrize("backbone", ["plain", "fsrcnn"])
@pytest.mark.parametrize("dial", [{"eta": np.inf}, {"budget": 0.4}, {"branch": -1}])
def test_the_result_is_that_of_a_fresh_run_whatever_happens_to_the_buffers(backbone, dial):
    upscaler = Upscaler(MODEL if backbone == "plain" else random_model(backbone, 2, patch=16))
    stream, camera, shares = upscaler.stream(**dial), np.empty((101, 135, 3), np.uint8), []
    for index, frame in enumerate(moving_square(8)):
        camera[...] = frame
        out = [
            None,
            np.zeros((202, 270, 3), np.uint8),
            np.zeros((202, 270, 6), np.uint8)[..., ::-2],
        ]
        result = stream(camera, out=out[index % 3])
        fresh = upscaler.run(frame, stream.plan.branches)
        assert largest_difference(result, fresh) <= 1
        result[...] = 0
        shares.append(stream.reused)
    assert shares[0] == 0
    assert min(shares[1:]) > 0.7


@pytest.mark.parametrize(
    ("channels", "options"),
    [(1, {}), (4, {}), (3, {"wrap": True}), (3, {"scale": 3}), (3, {"channels": "bgr"})],
)
@pytest.mark.parametrize("as_tensor", [False, True])
def test_every_kind_of_frame_is_reused(channels, options, as_tensor):
    upscaler = Upscaler(MODEL, **options)
    stream = upscaler.stream(branch=-1)
    for frame in moving_square(4, channels):
        frame = torch.tensor(frame).permute(2, 0, 1).contiguous() / 255 if as_tensor else frame
        difference = largest_difference(
            np.asarray(stream(frame)), np.asarray(upscaler(frame, branch=-1))
        )
        assert difference <= (1e-3 if as_tensor else 1)
    assert stream.reused > 0.6


def test_a_context_that_is_cut_short_leaves_no_border_around_what_changed():
    upscaler = Upscaler(replace(MODEL, context=1))
    stream = upscaler.stream(branch=-1)
    for frame in moving_square(4):
        assert largest_difference(stream(frame), upscaler(frame, branch=-1)) <= 1
    assert stream.reused > 0.4


@pytest.mark.parametrize(("reuse", "calls"), [(True, 6), (False, 11)])
def test_frames_that_come_in_pairs_are_made_once(made, reuse, calls):
    stream = Upscaler(MODEL).stream(reuse=reuse)
    for index in range(1, 12):
        stream(patchy_image(40, 50, 16, seed=index // 2))
    assert len(made) == calls


def test_nothing_is_kept_while_everything_moves_and_reuse_resumes_after(made):
    upscaler = Upscaler(MODEL)
    stream, shares = upscaler.stream(), []
    for seed in [0, 0, *range(1, LATER_FRAMES + 3), 99, 99, 99]:
        frame = patchy_image(40, 50, 16, seed=seed)
        result = stream(frame)
        shares.append(stream.reused)
    assert shares[-3:] == [0, 0, 1]
    assert largest_difference(result, upscaler(frame)) <= 1


def test_an_interrupted_frame_leaves_nothing_stale(monkeypatch):
    upscaler = Upscaler(MODEL)
    stream, (first, second) = upscaler.stream(branch=-1), moving_square(2)
    stream(first)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(CpuEngine, "upscale", lambda *_: 1 / 0)
        stream(second)
    assert largest_difference(stream(second), upscaler(second, branch=-1)) <= 1


def test_a_deadline_learns_nothing_from_frames_that_were_reused(made, monkeypatch):
    upscaler, size = Upscaler(MODEL), (101, 135)

    def milliseconds():
        done = made.pop() if made else np.full((7, 9), UNCHANGED, np.uint8)
        work = upscaler.planner.cost(done * (done != UNCHANGED), size)
        times.append(0.5 + 5 * np.mean(done != UNCHANGED) + 100 * work)
        return times[-1]

    times = []
    monkeypatch.setattr(stream_module, "start_timer", lambda device: milliseconds)
    stream = upscaler.stream(deadline_ms=40)
    for frame in moving_square(40):
        stream(frame)
    assert np.median(times[15:]) < 10
    stream(patchy_image(*size, 16, seed=77))
    assert 0.6 * 40 < times[-1] <= 40
