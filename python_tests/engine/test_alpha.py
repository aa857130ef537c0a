import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler
from armcuda.engines.cpu import CpuEngine
from armcuda.images.alpha import Alpha
from armcuda.images.views import Image

MODEL = random_model("plain", 2)
UPSCALER = Upscaler(MODEL)
TYPES = [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64]


def sprite(seed, channels=4, height=37, width=45):
    """The same visible pixels for every seed, and other hidden ones."""
    pixels = patchy_image(height, width, channels=channels)
    y, x = np.mgrid[:height, :width]
    hidden = (x - 12) ** 2 + (y - 14) ** 2 > 81
    pixels[hidden] = np.random.default_rng(seed).integers(0, 256, (hidden.sum(), channels))
    pixels[hidden, -1] = 0
    return pixels


def visible_colour(image):
    return Alpha(image).visible_colour(MODEL.context)


def near(mask):
    """In the result, all that interpolation can reach from the mask."""
    return ndimage.maximum_filter(mask, 5).repeat(2, 0).repeat(2, 1)


def as_tensor(pixels, dtype):
    unit = torch.from_numpy(pixels).permute(2, 0, 1).double() / 255
    return (unit if dtype.is_floating_point else (unit * torch.iinfo(dtype).max).round()).to(dtype)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("dial", [{}, {"branch": -1}, {"budget": 0.5}])
@pytest.mark.parametrize("scale", [2, 1.5, 5])
def test_hidden_colour_has_no_influence_on_what_is_visible(channels, dial, scale):
    first, second = (UPSCALER(sprite(seed, channels), scale=scale, **dial) for seed in (1, 2))
    visible = first[:, :, -1] > 0
    assert 0.1 < visible.mean() < 0.3
    assert np.array_equal(first[:, :, -1], second[:, :, -1])
    assert np.array_equal(first[visible], second[visible])


@pytest.mark.parametrize("channels", [2, 4])
def test_hidden_colour_is_interpolated_beyond_the_rim(channels, monkeypatch):
    monkeypatch.setattr("armcuda.images.alpha.BAND_PIXELS", 1)
    pixels = sprite(1, channels, height=75)
    beyond = ~near(pixels[:, :, -1] > 0)
    result, expected = UPSCALER(pixels, branch=-1), UPSCALER(pixels[:, :, :-1], branch=0)
    assert np.array_equal(result[beyond, :-1], expected[beyond])
    assert not result[beyond, -1].any()


def test_hidden_colour_outlasts_a_reduction():
    pixels = sprite(1)
    result, expected = (UPSCALER(each, scale=1.5, branch=0) for each in (pixels, pixels[:, :, :3]))
    assert largest_difference(result[:, 45:, :3], expected[:, 45:]) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_alpha_goes_through_the_network_exactly_where_it_is_not_flat(seed):
    rng = np.random.default_rng(seed)
    pixels = patchy_image(70, 75, channels=4)
    alpha = np.where(rng.random((70, 75)) < 0.004, 90, 255).astype(np.uint8)
    alpha[40:, 50:] = 0
    pixels[:, :, 3] = alpha
    flat = ndimage.maximum_filter(alpha, 5) == ndimage.minimum_filter(alpha, 5)
    blocks = (each.repeat(2, 0).repeat(2, 1) for each in (flat, alpha))
    expected = np.where(*blocks, UPSCALER(alpha, branch=-1))
    assert largest_difference(UPSCALER(pixels, branch=-1)[:, :, 3], expected) <= 1


def test_an_opaque_picture_takes_one_call_of_the_engine(monkeypatch):
    calls, pixels = [], np.dstack([patchy_image(9, 9), np.full((9, 9), 255, np.uint8)])
    monkeypatch.setattr(CpuEngine, "upscale", lambda *arguments: calls.append(arguments))
    UPSCALER(pixels)
    assert len(calls) == 1


def test_a_shape_in_alpha_is_as_crisp_as_on_white():
    y, x = np.mgrid[:48, :48]
    ink = (255 * np.clip(14 - np.hypot(x - 23.3, y - 24.1), 0, 1)).astype(np.uint8)
    upscaler = Upscaler("plain")
    alpha = upscaler(np.dstack([0 * ink, ink]))[:, :, 1]

    def blur(shape):
        return np.mean((shape > 25) & (shape < 230))

    assert blur(alpha) <= 1.1 * blur(upscaler(255 - ink)) < 0.8 * blur(upscaler(ink, branch=0))


def test_a_wholly_clear_picture_keeps_its_colour():
    pixels = patchy_image(9, 7, channels=4)
    pixels[:, :, 3] = 0
    assert np.array_equal(
        UPSCALER(pixels), np.pad(UPSCALER(pixels[:, :, :3], branch=0), [(0, 0), (0, 0), (0, 1)])
    )


@pytest.mark.parametrize("branch", [0, -1])
def test_a_white_disc_on_clear_black_has_a_white_rim(branch):
    y, x = np.mgrid[:41, :41]
    coverage = np.clip(12.5 - np.hypot(x - 20, y - 20), 0, 1)
    disc = np.dstack([*[coverage > 0] * 3, coverage]) * 255
    result = Upscaler("plain")(disc.astype(np.uint8), branch=branch)
    alpha = result[:, :, 3]
    assert ((alpha > 0) & (alpha < 255)).sum() > 500
    assert (result[alpha > 0, :3] == 255).all()


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("dtype", TYPES)
def test_opaque_gives_exactly_the_rgb_result(dtype, backend):
    pixels = patchy_image(35, 41, channels=4)
    pixels[:, :, 3] = 255
    upscaler, image = Upscaler(MODEL, backend=backend), as_tensor(pixels, dtype)
    result = upscaler(image).double()
    assert torch.equal(result[:3], upscaler(image[:3]).double())
    assert (result[3] == image[3, 0, 0].double()).all()


@pytest.mark.parametrize("dtype", TYPES)
def test_tensors_agree_with_arrays(dtype):
    result = UPSCALER(as_tensor(sprite(1), dtype)[None], branch=-1)[0]
    assert result.dtype == dtype
    full = 1 if dtype.is_floating_point else torch.iinfo(dtype).max
    in_bytes = result.double().permute(1, 2, 0).numpy() * 255 / full
    tolerance = 3 if dtype == torch.bfloat16 else 1
    assert largest_difference(in_bytes, UPSCALER(sprite(1), branch=-1)) <= tolerance


def test_bgra_is_rgba_reordered():
    order = [2, 1, 0, 3]
    result = Upscaler(MODEL, channels="bgr")(sprite(1)[:, :, order])
    assert np.array_equal(result[:, :, order], UPSCALER(sprite(1)))


def test_gradients_reach_visible_colour_and_alpha_but_not_hidden_colour():
    image = as_tensor(sprite(1), torch.float32).requires_grad_()
    result = Upscaler(MODEL, backend="torch")(image, branch=-1)
    torch.testing.assert_close(result, UPSCALER(image.detach(), branch=-1), atol=1e-4, rtol=0)
    (result[:3] * result[3]).square().sum().backward()
    hidden = image[3] == 0
    assert not image.grad[:3, hidden].any()
    assert image.grad[:, ~hidden].count_nonzero() > 0.9 * 4 * (~hidden).sum()


def test_filling_never_reads_a_device_s_values():
    """A meta tensor has none, so any read-back would raise."""
    colour = visible_colour(Image(torch.empty(9, 11, 4, device="meta")))
    assert colour.pixels.shape == (9, 11, 3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(1, 40), st.integers(1, 40), st.sampled_from([0.01, 0.1, 0.6]), st.integers(0, 99)
)
def test_each_hidden_pixel_takes_a_nearest_visible_colour(height, width, share, seed):
    visible = np.random.default_rng(seed).random((height, width)) < share
    visible[seed % height, seed % width] = True
    y, x = np.mgrid[:height, :width]
    pixels = np.dstack([y, x, x, visible]).astype(np.uint8)
    filled = visible_colour(Image(pixels)).pixels.astype(int)
    taken = np.abs(filled[:, :, 0] - y) + np.abs(filled[:, :, 1] - x)
    nearest = (np.abs(y[..., None] - y[visible]) + np.abs(x[..., None] - x[visible])).min(2)
    assert visible[filled[:, :, 0], filled[:, :, 1]].all()
    assert (taken == nearest)[nearest <= MODEL.context + 2].all()
    assert np.array_equal(visible_colour(Image(torch.from_numpy(pixels))).pixels, filled)
