"""Any scale, boxes, the reduction, and `nearest`."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Pillow
from support import largest_difference, patchy_image, random_model

import armcuda
from armcuda import Upscaler
from armcuda.images.lanczos import resize, resize_in_torch
from armcuda.images.size import Size
from armcuda.images.sizing import Target
from armcuda.images.views import Image

IMAGE = patchy_image(22, 30)


@pytest.mark.parametrize(
    ("source", "asked", "scales", "result"),
    [
        ((30, 22), {"scale": 1.5}, (2,), (45, 33)),
        ((31, 21), {"scale": 2.5}, (3,), (78, 53)),
        ((30, 22), {"scale": 1}, (2,), (30, 22)),
        ((30, 22), {"scale": 5.2}, (4,), (156, 114)),
        ((30, 22), {"scale": 5.3}, (2, 3), (159, 117)),
        ((30, 22), {"scale": 10}, (2, 4), (300, 220)),
        ((426, 240), {"size": "1080p"}, (4,), (1917, 1080)),
        ((30, 22), {"scale": 8.0}, (2, 4), (240, 176)),
        ((640, 480), {"size": (1920, 1080)}, (3,), (1440, 1080)),
        ((640, 480), {"size": "x1080"}, (3,), (1440, 1080)),
        ((640, 480), {"size": "1920x"}, (3,), (1920, 1440)),
        ((640, 480), {"size": (None, 960)}, (2,), (1280, 960)),
        ((1000, 400), {"size": "1080p"}, (2,), (1920, 768)),
        ((540, 960), {"size": "1080p"}, (2,), (1080, 1920)),
        ((540, 960), {"size": "1920x1080"}, (2,), (608, 1080)),
        ((640, 360), {"size": "2160P"}, (2, 3), (3840, 2160)),
        ((4000, 3000), {"size": "720p"}, (), (960, 720)),
    ],
)
def test_the_passes_and_the_size_of_the_result(source, asked, scales, result):
    sizing = Target.parse(asked.get("scale"), asked.get("size")).sizing(Size(*source), [2, 3, 4])
    assert (sizing.scales, sizing.result) == (scales, result)


def test_a_model_of_scale_one_cleans_but_does_not_enlarge():
    assert Target.parse(None, "20x20").sizing(Size(30, 22), [1]).scales == (1,)
    with pytest.raises(ValueError, match="cannot enlarge"):
        Target.parse(2, None).sizing(Size(30, 22), [1])


sides = st.integers(1, 120)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(sides, sides, sides, sides, st.integers(1, 4), st.booleans(), st.booleans())
def test_both_reductions_are_pillows_lanczos(height, width, down, across, channels, wrap, deep):
    full = 65535 if deep else 255
    unit = np.random.default_rng(height).uniform(0.4, 0.9, (height, width, channels))
    pixels = (unit * full).astype(np.uint16 if deep else np.uint8)

    # Pillow leaves out what lies beyond an edge, so it gets a margin that is wide enough.
    def lanczos(plane):
        top, left = 4 + 3 * height // down, 4 + 3 * width // across
        padded = np.pad(plane, [(top, top), (left, left)], "wrap" if wrap else "edge")
        box = left, top, left + width, top + height
        picture = Pillow.fromarray(padded.astype(np.float32))
        return np.asarray(picture.resize((across, down), Pillow.LANCZOS, box))

    weight = pixels[:, :, -1] / full if channels % 2 == 0 else np.ones((height, width))
    expected = np.dstack([lanczos(p * weight) / lanczos(weight) for p in pixels.transpose(2, 0, 1)])
    if channels % 2 == 0:
        expected[:, :, -1] = lanczos(weight) * full
    native = np.zeros(expected.shape, pixels.dtype)
    tensor = torch.tensor(native)
    resize(Image(pixels), Image(native), wrap=wrap, threads=2)
    resize_in_torch(Image(torch.tensor(pixels)), Image(tensor), wrap)
    for result in (native, tensor.numpy()):
        assert largest_difference(result, expected.clip(0, full)) < 0.6


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32"])
def test_a_flat_opaque_colour_outlasts_the_reduction(backend, dtype):
    full = 1 if "float" in dtype else np.iinfo(dtype).max
    colour = (np.array([0, 0.5, 1, 1]) * full).astype(dtype)
    result = armcuda.upscale(np.tile(colour, (9, 7, 1)), scale=2.7, backend=backend)
    assert result.shape == (24, 19, 4)
    assert np.abs(result - colour.astype(float)).max() < 1e-5
    assert (result[:, :, 3] == full).all()


def test_a_scale_that_a_model_lacks_is_its_own_scale_reduced():
    model = random_model("plain", 3, widths=(2, 4))
    large, expected = Upscaler(model)(IMAGE), np.empty((44, 60, 3), np.uint8)
    resize(Image(large), Image(expected), wrap=False, threads=1)
    assert np.array_equal(Upscaler(model, 2)(IMAGE), expected)
    assert np.array_equal(Upscaler(model)(IMAGE, size=(60, 60)), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(Upscaler(model, size="x44")))(IMAGE), expected)
    assert np.array_equal(Upscaler(model, 9)(IMAGE), Upscaler(model)(large))


def test_any_size_works_with_out_batches_and_streams():
    upscaler = Upscaler(size=(50, 50))
    expected, out = upscaler(IMAGE), np.empty((37, 50, 3), np.uint8)
    assert upscaler.stream()(IMAGE, out=out) is out
    assert np.array_equal(out, expected)
    batch = upscaler(torch.tensor(IMAGE).permute(2, 0, 1).expand(2, -1, -1, -1).contiguous())
    assert largest_difference(batch[1].permute(1, 2, 0).numpy(), expected) <= 1


@pytest.mark.parametrize("asked", [{"scale": 1.5}, {"scale": 8}, {"size": "x50"}, {"size": "9x9"}])
def test_a_file_and_an_array_get_the_same_pixels(tmp_path, asked):
    pixels = patchy_image(22, 30, channels=4)
    Pillow.fromarray(pixels).save(tmp_path / "a.png")
    written = Pillow.open(armcuda.upscale_file(tmp_path / "a.png", **asked))
    assert np.array_equal(written, armcuda.upscale(pixels, model="auto", **asked))


@pytest.mark.parametrize("scale", [1, 2, 7])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float64"])
def test_nearest_gives_exact_blocks(scale, dtype):
    pixels = patchy_image(5, 6, channels=4).astype(dtype)
    pixels = pixels / 255 if dtype == "float64" else pixels
    pixels[:2, :, 3] = 0
    upscaler, blocks = Upscaler("nearest", scale), pixels.repeat(scale, 0).repeat(scale, 1)
    for call in (upscaler, upscaler.stream(deadline_ms=9), pickle.loads(pickle.dumps(upscaler))):
        assert np.array_equal(call(pixels), blocks)
    assert np.array_equal(upscaler(torch.tensor(pixels).permute(2, 0, 1)).permute(1, 2, 0), blocks)
    assert upscaler.plan(pixels).cost == 0


def test_a_file_is_made_again_for_another_size(tmp_path):
    Pillow.fromarray(IMAGE.swapaxes(0, 1)).save(tmp_path / "a.png")
    sizes = [{"scale": 2}, {"scale": 3}, {}, {"scale": 1.5}, {"size": "64x36"}, {"size": "36p"}]
    run = partial(armcuda.upscale_file, tmp_path / "a.png", f"{tmp_path}/out/", model="espcn")
    assert [Pillow.open(run(**each)).width for each in sizes] == [44, 66, 88, 33, 26, 36]


def test_nearest_enlarges_a_file_and_makes_it_again_at_another_scale(tmp_path):
    Pillow.fromarray(IMAGE).save(tmp_path / "a.png")
    for scale in (2, 3):
        path = armcuda.upscale_file(
            tmp_path / "a.png", f"{tmp_path}/out/", model="nearest", scale=scale, map=True
        )
        assert np.array_equal(Pillow.open(path), IMAGE.repeat(scale, 0).repeat(scale, 1))


def test_scale_one_cleans_whatever_the_input(tmp_path):
    Pillow.fromarray(IMAGE).save(tmp_path / "a.png")
    cleaner = Upscaler("restore", 1)
    assert cleaner.model.scale == 1
    assert np.array_equal(armcuda.upscale(IMAGE, scale=1), cleaner(IMAGE))
    assert np.array_equal(
        Pillow.open(armcuda.upscale_file(tmp_path / "a.png", scale=1)), cleaner(IMAGE)
    )
