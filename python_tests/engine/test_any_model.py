"""Every entry point with models like those that users import: no tables, any scale, grey, deep."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image
from support import largest_difference, patchy_image, random_model

import armcuda
from armcuda import Upscaler
from armcuda.networks import backbones
from armcuda.networks.builder import build_graph
from armcuda.runner import Runner

IMAGE = patchy_image(70, 100, channels=4)
IMAGE[:40, :40, 3] = 0
RGB = IMAGE[:, :, :3]


def imported(scale, channels=3, depth=3):
    def network(net, width, scale):
        net.channels = channels
        backbones.plain(net, width, scale, depth)

    return replace(random_model(build_graph(network, (4,), scale, "imported")), tables=None)


@pytest.fixture(
    scope="module",
    params=[(1,), (5,), (8,), (2, 1), (1, 1), (2, 3, 40)],
    ids=["x1", "x5", "x8", "grey", "grey x1", "deep"],
)
def model(request):
    return imported(*request.param)


def test_it_runs_on_every_patch_at_its_own_scale(model):
    upscaler = Upscaler(model)
    assert upscaler.scale == model.scale
    assert (upscaler.plan(RGB).branches == 1).all()
    assert np.array_equal(upscaler(RGB), upscaler(RGB, branch=-1))
    assert 0 < upscaler.plan(RGB, budget=0.7).cost <= 0.7


@pytest.mark.parametrize("options", [{}, {"wrap": True, "strength": 0.5}, {"size": "x61"}])
def test_every_entry_point_gives_the_same_pixels(model, options, tmp_path):
    model.save(path := tmp_path / "model.safetensors")
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    upscaler = Upscaler(model, **options)
    expected, stream = upscaler(IMAGE), upscaler.stream()
    stream(IMAGE[::-1])
    for result in (
        stream(IMAGE),
        upscaler(IMAGE[None])[0],
        armcuda.upscale(Image.fromarray(IMAGE), model=path, **options),
        Image.open(armcuda.upscale_file(tmp_path / "a.png", model=path, map=True, **options)),
    ):
        assert largest_difference(np.asarray(result), expected) <= 1


def test_it_takes_a_deadline(model, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    written = armcuda.upscale_file(tmp_path / "a.png", model=model, deadline_ms=1e6)
    expected, stream = Upscaler(model)(RGB), Upscaler(model).stream(deadline_ms=1e6)
    assert np.array_equal(Image.open(written), expected)
    assert largest_difference([stream(RGB) for _ in range(14)][-1], expected) <= 1


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_strength_blends_the_model_with_interpolation(backend):
    image = RGB / 1024 + 0.4
    run = partial(armcuda.upscale, image, model=imported(2), backend=backend)
    assert largest_difference(run(), run(branch=0)) > 0.005
    for strength in (0, 0.3):
        expected = strength * run() + (1 - strength) * run(branch=0)
        assert largest_difference(run(strength=strength), expected) < 1e-5


def test_a_model_of_scale_one_refuses_to_enlarge():
    with pytest.raises(ValueError, match="cannot enlarge"):
        Upscaler(imported(1), scale=2)


@pytest.mark.parametrize("asked", [{"scale": 1.3}, {"scale": 8}, {"size": "x601"}])
def test_a_large_picture_goes_in_bands_that_do_not_show(asked, monkeypatch):
    image, upscaler = patchy_image(600, 21, channels=4), Upscaler(imported(4), **asked)
    whole, heights, run = upscaler(image), [], Runner.run

    def recording(runner, source, *others):
        heights.append(source.shape[0])
        run(runner, source, *others)

    monkeypatch.setattr(Runner, "run", recording)
    monkeypatch.setattr("armcuda.regions.BAND_BYTES", 1)
    assert largest_difference(upscaler(image), whole) <= 1
    assert heights[0] < 290
