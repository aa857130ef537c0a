import itertools
import warnings

import numpy as np
import pytest
from support import patchy_image, random_model

from armcuda import Upscaler
from armcuda import stream as stream_module
from armcuda.routing.deadline import DeadlineController

FLOOR_MS, FULL_MS = 6, 140


def frame_ms(cost):
    """Narrow branches take more time than their share of the work, as on the real engine."""
    return FLOOR_MS + (FULL_MS - FLOOR_MS) * cost**0.8


def simulate(deadline, loads, jitter=0.0, seed=0):
    rng, controller, times, costs = (
        np.random.default_rng(seed),
        DeadlineController(deadline, 60_000),
        [],
        [],
    )
    for index, load in enumerate(loads):
        costs.append(np.floor(controller.budget * 500) / 500)
        warm_up = 40 if index == 0 else 0
        times.append(warm_up + frame_ms(costs[-1]) * load * np.exp(jitter * rng.standard_normal()))
        controller.record(costs[-1], times[-1])
    return np.array(times) / deadline, np.array(costs), controller


@pytest.mark.parametrize("jitter", [0, 0.03, 0.1])
@pytest.mark.parametrize("deadline", [20, (FLOOR_MS + FULL_MS) / 2, 120])
@pytest.mark.parametrize("seed", range(3))
def test_frames_are_in_time_and_use_most_of_it(deadline, jitter, seed):
    used = simulate(deadline, [1] * 210, jitter, seed)[0][10:]
    assert np.mean(used <= 1) >= 0.95
    assert np.median(used) >= 0.7


def test_it_follows_another_program_taking_a_core_and_leaving():
    used = simulate(73, [1] * 40 + [2] * 40 + [1] * 40)[0]
    assert used[40] > 1
    assert (used[42:] <= 1).all()
    assert (used[46:80] >= 0.7).all()
    assert (used[88:] >= 0.7).all()


def test_it_recovers_from_a_load_under_which_nothing_was_in_time():
    used, costs, controller = simulate(20, [1] * 20 + [8] * 20 + [1] * 40)
    assert (costs[24:40] == 0).all()
    assert (used[40:] <= 1).all()
    assert (used[65:] >= 0.7).all()
    assert not controller.out_of_reach


def test_a_generous_deadline_gets_the_whole_budget():
    for deadline in (1000, np.inf):
        assert simulate(deadline, [1] * 8)[1][-1] == 1


def test_the_first_try_of_a_very_large_network_is_in_time():
    controller, times = DeadlineController(200, 18_000_000), []
    for _ in range(12):
        times.append(FLOOR_MS + 20_000 * controller.budget)
        controller.record(controller.budget, times[-1])
    assert 0.7 * 200 < times[-1] <= max(times) <= 200


@pytest.fixture
def upscaler():
    return Upscaler(random_model("plain", 2, widths=(2, 3, 5), patch=16))


def fake_clock(monkeypatch, stream):
    def start_timer(device):
        return lambda: frame_ms(stream.plan.cost)

    monkeypatch.setattr(stream_module, "start_timer", start_timer)


def test_a_stream_spends_its_deadline(upscaler, monkeypatch):
    stream, frame = upscaler.stream(deadline_ms=60), patchy_image(150, 200, 16)
    fake_clock(monkeypatch, stream)
    out = np.empty((300, 400, 3), np.uint8)
    for _ in range(12):
        assert stream(frame, out=out) is out
    assert 0.7 * 60 <= frame_ms(stream.plan.cost) <= 60


def test_an_impossible_deadline_interpolates_and_says_so_once(upscaler, monkeypatch):
    stream, frame = upscaler.stream(deadline_ms=FLOOR_MS / 2), patchy_image(40, 50, 16)
    fake_clock(monkeypatch, stream)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # other tests' garbage may be freed here
        for _ in range(12):
            assert np.array_equal(stream(frame), upscaler(frame, branch=0))
    assert ["not even interpolation" in str(each.message) for each in caught] == [True]


def grainy(frame, seed):
    grain = np.random.default_rng(seed).normal(0, 1.5, frame.shape)
    return (frame + grain).round().clip(0, 255).astype(np.uint8)


def switches(plans):
    return sum(first != second for first, second in itertools.pairwise(plans))


@pytest.mark.parametrize("dial", [{"eta": np.inf}, {"budget": 0.3}])
def test_grain_does_not_make_patches_flicker(upscaler, dial):
    frames = [grainy(patchy_image(160, 240, 16), seed) for seed in range(20)]
    assert switches(upscaler.plan(frame, **dial).branches for frame in frames).max() > 4
    stream = upscaler.stream(**dial)
    steady = [(stream(frame), stream.plan.branches)[1] for frame in frames]
    assert switches(steady).max() <= 1


def test_movement_elsewhere_does_not_make_a_budget_flicker(upscaler):
    frames = [patchy_image(320, 320, 16) for _ in range(20)]
    for frame in frames[1::2]:
        frame[:32, :32] = 128
    alone = switches(upscaler.plan(frame, budget=0.3).branches for frame in frames)
    stream, steady = upscaler.stream(budget=0.3), []
    for frame in frames:
        stream(frame)
        steady.append(stream.plan.branches)
        assert 0.25 <= stream.plan.cost <= 0.3
    assert alone[2:].max() > 4
    assert switches(steady)[2:].max() <= 1


@pytest.mark.parametrize("dial", [{}, {"eta": 2}, {"budget": 0.4}, {"branch": 2}])
def test_a_new_scene_or_size_is_planned_afresh(upscaler, dial):
    stream = upscaler.stream(**dial)
    for seed, size in enumerate([(90, 120), (90, 120), (33, 47)]):
        frame = patchy_image(*size, 16, seed=seed)
        assert np.array_equal(stream(frame), upscaler(frame, **dial))


def test_bad_dials_and_batches_are_refused(upscaler):
    import torch

    with pytest.raises(ValueError, match="one dial"):
        upscaler.stream(eta=1, deadline_ms=30)
    with pytest.raises(ValueError, match="deadline_ms must be 0 or more"):
        upscaler.stream(deadline_ms=-1)
    with pytest.raises(ValueError, match="one frame at a time"):
        upscaler.stream()(torch.zeros(2, 3, 8, 8))
