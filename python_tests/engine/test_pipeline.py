"""The way of a call, and regions of a result."""

import sys
import threading

import av
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import largest_difference, patchy_image, random_model

import armcuda
from armcuda import Upscaler, progress
from armcuda.engines.torch_engine import without_tf32
from armcuda.images.tiles import Rectangle
from armcuda.routing.dial import Dial

MODEL = random_model("plain", 2, widths=(4, 8), patch=16)
RGB = patchy_image(45, 70, 16)


@pytest.mark.parametrize(
    "image",
    [RGB, Image.fromarray(RGB), av.VideoFrame.from_ndarray(RGB[:44]).reformat(format="yuv420p")],
    ids=["array", "PIL", "frame"],
)
def test_a_call_reaches_the_engine_in_a_straight_line(image, monkeypatch):
    stacks = []

    class Spy:
        def upscale(self, *_):
            frame, names = sys._getframe(), []
            while frame.f_code is not test_a_call_reaches_the_engine_in_a_straight_line.__code__:
                names.append(frame.f_code.co_qualname)
                frame = frame.f_back
            stacks.append(names)

    monkeypatch.setattr("armcuda.runner.Runner.engine", lambda *_: Spy())
    armcuda.upscale(image, model=MODEL)
    (names,) = stacks
    assert len(names) == len(set(names)) <= 7  # which leaves one for the engine's own helper


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    options=st.sampled_from(
        [{}, {"scale": 1.5}, {"scale": 4}, {"scale": 3.1}, {"size": "40x"}, {"wrap": True}]
    ),
    model=st.sampled_from([MODEL, MODEL, "nearest"]),
    dial=st.sampled_from([Dial(eta=np.inf), Dial(branch=1), Dial(budget=0.5)]),
    channels=st.sampled_from([1, 3, 4]),
    data=st.data(),
)
def test_a_region_is_that_part_of_the_whole_result(options, model, dial, channels, data):
    image = patchy_image(101, 133, 16, channels)
    image[30:60, 20:70, 3:] = 0
    pipeline = Upscaler(model, precision="fp32", **options).pipeline_for(image)
    if dial.budget and (channels == 4 or len(pipeline.runners) > 1):
        dial = Dial(eta=4)  # only the first pass's colour is planned for the whole picture
    whole = pipeline(image, dial)
    (top, bottom), (left, right) = (
        sorted(data.draw(st.sets(st.integers(0, side), min_size=2, max_size=2)))
        for side in whole.shape[:2]
    )
    region = pipeline.region(image, Rectangle(left, top, right, bottom), dial)
    assert largest_difference(region, whole[top:bottom, left:right]) <= 1


@pytest.mark.parametrize("options", [{}, {"scale": 2.5}, {"scale": 3}, {"wrap": True}])
@pytest.mark.parametrize("dial", [Dial(eta=np.inf), Dial(budget=0.4)])
def test_bands_add_up_to_the_whole_result(options, dial, monkeypatch):
    image = patchy_image(411, 37, 16)
    pipeline = Upscaler(MODEL, precision="fp32", **options).pipeline_for(image)
    dial = Dial(eta=4) if len(pipeline.runners) > 1 else dial
    (whole,) = pipeline.bands(image, dial)
    monkeypatch.setattr("armcuda.regions.BAND_BYTES", 1)
    bands = list(pipeline.bands(image, dial))
    assert len(bands) > 2 and largest_difference(np.concatenate(bands), whole) <= 1


def test_a_grey_part_of_a_colour_picture_runs_as_colour():
    image = patchy_image(128, 32, 16, 1).repeat(3, 2)
    image[-4:, :, 0] = 0
    pipeline, dial = Upscaler(MODEL).pipeline_for(image), Dial(branch=-1)
    region = pipeline.region(image, Rectangle(0, 0, 64, 20), dial)
    assert largest_difference(region, pipeline(image, dial)[:20]) <= 1


def test_a_region_outside_the_result_is_refused():
    with pytest.raises(ValueError, match="does not lie within"):
        Upscaler(MODEL).pipeline_for(RGB).region(RGB, Rectangle(0, 0, 141, 9), Dial())


@pytest.mark.parametrize("kind", ["array", "tensor"])
def test_a_batch_of_small_images_is_each_of_them_alone(kind):
    batch = np.stack([patchy_image(19, 23, 16, 4, seed) for seed in range(21)])
    upscaler = Upscaler(MODEL, threads=3)
    expected = np.stack([upscaler(image) for image in batch])
    if kind == "tensor":
        with torch.no_grad():
            floats = torch.tensor(batch / 255, requires_grad=True).permute(0, 3, 1, 2)
            assert largest_difference(upscaler(floats).permute(0, 2, 3, 1) * 255, expected) < 1.5
    else:
        assert np.array_equal(upscaler(batch), expected)


def test_an_observer_stops_a_batch():
    def stop(share):
        if share > 0:
            raise ZeroDivisionError

    with progress.observed(stop), pytest.raises(ZeroDivisionError):
        Upscaler(MODEL, threads=2)(np.stack([RGB] * 9))


def test_parts_of_progress_nest():
    shares = []
    with progress.observed(shares.append), progress.part(0.5, 1), progress.part(0, 0.5):
        progress.report(0.5)
    progress.report(1)
    assert shares == [0.625]


def test_threads_that_overlap_leave_the_tf32_flag_as_it_was():
    flag = torch.backends.cudnn.conv
    before, entered, first_left = flag.fp32_precision, threading.Event(), threading.Event()

    def second():
        with without_tf32():
            entered.set()
            first_left.wait()
            seen.append(flag.fp32_precision)

    seen, thread = [], threading.Thread(target=second)
    with without_tf32():
        thread.start()
        entered.wait()
    first_left.set()
    thread.join()
    assert seen == ["ieee"] and flag.fp32_precision == before != "ieee"
