"""Shapes, types, strides, options and errors of the public calls."""

import math
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import largest_difference, patchy_image, random_model

import armcuda
from armcuda import Upscaler
from armcuda.cli.main import main
from armcuda.upscaler import _kept_upscaler

IMAGE = patchy_image(37, 45)
TENSOR = torch.tensor(IMAGE).permute(2, 0, 1).contiguous()


@pytest.fixture(scope="module", params=["native", "torch"])
def upscaler(request):
    return Upscaler(random_model("plain", 2, widths=(2, 4, 6), patch=16), backend=request.param)


@pytest.mark.parametrize("size", [(1, 1), (5, 3)])
@pytest.mark.parametrize(
    "dtype", ["uint8", "uint16", "float16", "float32", "float64", ">u2", ">f4"]
)
def test_an_array_keeps_its_shape_and_type(upscaler, size, dtype):
    for channels in [(), (1,), (2,), (3,), (4,)]:
        result = upscaler(np.ones((*size, *channels), dtype), branch=1)
        assert (type(result), result.dtype) == (np.ndarray, np.dtype(dtype))
        assert result.shape == (2 * size[0], 2 * size[1], *channels)
        assert largest_difference(result, np.ones_like(result)) < 1e-3


@pytest.mark.parametrize("leading", [(1,), (3,), (4,), (1, 3), (2, 1), (0, 3)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.bfloat16, torch.float64])
def test_a_tensor_keeps_its_shape_and_type(upscaler, leading, dtype):
    result = upscaler(torch.ones((*leading, 5, 3), dtype=dtype))
    assert (result.shape, result.dtype, result.is_contiguous()) == ((*leading, 10, 6), dtype, True)
    torch.testing.assert_close(
        result.double(), torch.ones(result.shape).double(), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("shape", [(3, 9, 7, 3), (1, 9, 7, 1), (2, 9, 7, 4), (0, 9, 7, 3)])
def test_a_batch_of_arrays_is_enlarged_image_by_image(upscaler, shape):
    batch = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    result, plan = upscaler(batch), upscaler.plan(batch)
    assert result.shape == (shape[0], 18, 14, shape[3])
    assert (plan.branches.shape, plan.cost.shape) == ((shape[0], 1, 1), shape[:1])
    for one, large in zip(batch, result, strict=True):
        assert np.array_equal(large, upscaler(one))


def test_strides_change_nothing(upscaler):
    expected = upscaler(IMAGE)
    spread = np.zeros((74, 135, 6), np.uint8)
    spread[::2, ::3, ::2] = IMAGE
    frozen = IMAGE.copy()
    frozen.flags.writeable = False
    mirrored = IMAGE[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    for array in (np.asfortranarray(IMAGE), spread[::2, ::3, ::2], mirrored, frozen):
        assert np.array_equal(upscaler(array), expected)
    for tensor in (TENSOR, torch.tensor(IMAGE).permute(2, 0, 1), TENSOR.mT.contiguous().mT):
        assert largest_difference(upscaler(tensor).permute(1, 2, 0).numpy(), expected) <= 1
    assert torch.equal(upscaler(TENSOR[:1].expand(3, -1, -1)), upscaler(TENSOR[:1].repeat(3, 1, 1)))


def test_misaligned_floats_are_read(upscaler):
    floats = IMAGE.astype(np.float32) / 255
    shifted = np.frombuffer(b"\0" + floats.tobytes(), np.float32, offset=1).reshape(floats.shape)
    assert np.array_equal(upscaler(shifted), upscaler(floats))


def test_a_channels_last_tensor_stays_so(upscaler):
    batch = TENSOR[None].contiguous(memory_format=torch.channels_last)
    assert upscaler(batch).is_contiguous(memory_format=torch.channels_last)


def test_out_is_filled_and_nothing_beside_it(upscaler):
    canvas = np.full((80, 200, 4), 7, np.uint8)
    window = canvas[3:77, 190:10:-2, :3]
    assert upscaler(IMAGE, out=window) is window
    assert np.array_equal(window, upscaler(IMAGE))
    window[...] = 7
    assert (canvas == 7).all()
    out = torch.empty(3, 74, 90, dtype=torch.uint8)
    assert upscaler(TENSOR, out=out) is out
    assert torch.equal(out, upscaler(TENSOR))
    assert out._version > 0


def test_out_may_hold_the_input(upscaler):
    out = np.zeros((74, 90, 3), np.uint8)
    out[:37, :45] = IMAGE
    assert np.array_equal(upscaler(out[:37, :45], out=out), upscaler(IMAGE))


def test_bgr_is_rgb_reversed(upscaler):
    reversed_order = Upscaler(upscaler.model, channels="bgr")
    assert largest_difference(reversed_order(IMAGE[:, :, ::-1])[:, :, ::-1], upscaler(IMAGE)) <= 1


def test_grey_is_the_luma_of_three_equal_channels(upscaler):
    grey = IMAGE[:, :, 0] / 1024 + 0.4
    colour = upscaler(np.dstack([grey, grey, grey + 1e-9]), branch=-1)
    assert np.ptp(colour, axis=2).max() > 1e-3
    assert largest_difference(upscaler(grey, branch=-1), colour @ [0.299, 0.587, 0.114]) < 1e-5


@pytest.mark.parametrize("alpha", [False, True])
def test_equal_channels_stay_equal(upscaler, alpha):
    grey = IMAGE[:, :, : 1 + alpha].copy()
    grey[:9, :9] = 0
    page = grey[:, :, [0, 0, 0, 1][: 3 + alpha]]
    if alpha:
        page[:9, :9, 0] = 200  # colour that is hidden does not count
    result, expected = upscaler(page, branch=-1), upscaler(grey, branch=-1)
    for channel in range(3):
        assert np.array_equal(result[20:, :, channel], expected[20:, :, 0])
    tensor = upscaler(torch.tensor(page).permute(2, 0, 1)[None], branch=-1)
    assert largest_difference(tensor[0].permute(1, 2, 0).numpy(), result) <= 1


def test_one_coloured_pixel_is_not_overlooked(upscaler):
    page = IMAGE[:, :, [0, 0, 0]]
    page[13, 17] = 255, 0, 0
    assert np.ptp(upscaler(page, branch=0)[26, 34]) > 150


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(37, 45), (3, 2)])
@pytest.mark.parametrize("scale", [2, 1.5])
def test_a_wrapped_tile_is_the_middle_of_a_tiled_floor(upscaler, channels, size, scale):
    tile = patchy_image(2 * size[0], 2 * size[1], channels=channels)
    tile[:5, :3, 3:] = 0
    count = 3 if size[0] > 9 else 25
    floor = Upscaler(upscaler.model, scale)(np.tile(tile, (count, count, 1)), branch=-1)
    height, width = (side // count for side in floor.shape[:2])
    middle = floor[count // 2 * height :, count // 2 * width :][:height, :width]
    wrapped = Upscaler(upscaler.model, scale, wrap=True, **_backend_of(upscaler))
    assert largest_difference(wrapped(tile, branch=-1), middle) <= 1


def _backend_of(upscaler):
    return {"backend": upscaler.runner.placement.backend}


def test_wrapping_changes_neither_the_routing_nor_the_middle(upscaler):
    image = patchy_image(70, 90, 16)
    wrapped = armcuda.upscale(image, math.inf, model=upscaler.model, wrap=True)
    plain, inner = upscaler(image, math.inf), np.s_[24:-24, 24:-24]
    assert (
        largest_difference(wrapped[inner], plain[inner]) <= 1 < largest_difference(wrapped, plain)
    )


def test_eta_zero_is_torchs_bicubic(upscaler):
    image = TENSOR[None] / 255
    expected = F.interpolate(image, scale_factor=2, mode="bicubic").clamp(0, 1)
    for dial in ({"eta": 0}, {"budget": 0}, {"branch": 0}, {"branch": -4}):
        torch.testing.assert_close(upscaler(image, **dial), expected)


@pytest.mark.parametrize(
    ("image", "error", "cure"),
    [
        ([[1, 2]], TypeError, "a numpy array"),
        ("photo.png", TypeError, "upscale_file"),
        (IMAGE.astype(np.int64), TypeError, "convert to uint8"),
        (TENSOR.bool(), TypeError, "convert to uint8"),
        (IMAGE.transpose(2, 0, 1), ValueError, r"transpose\(1, 2, 0\)"),
        (IMAGE.transpose(2, 0, 1)[None], ValueError, "channels come first"),
        (TENSOR.permute(1, 2, 0), ValueError, r"permute\(2, 0, 1\)"),
        (TENSOR[0], ValueError, "unsqueeze"),
        (IMAGE[:0], ValueError, "at least one pixel"),
        (IMAGE.astype(np.float32), ValueError, "divide 0 to 255 by 255"),
        (TENSOR / 127.5 - 1, ValueError, "-1 to 1"),
        (np.broadcast_to(np.uint8(1), (40_000, 40_000)), ValueError, "beyond the limit"),
        (np.broadcast_to(np.float32(1), (1, 2**20)), ValueError, "beyond the limit"),
    ],
)
def test_a_bad_image_is_refused_with_the_cure(upscaler, image, error, cure):
    for call in (upscaler, upscaler.plan, upscaler.stream()):
        with pytest.raises(error, match=cure):
            call(image)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("value", [math.nan, -math.nan, math.inf, -math.inf, 9])
def test_one_bad_float_is_found_unless_the_check_is_off(upscaler, dtype, value):
    for image in (TENSOR / 255, torch.tensor(IMAGE).permute(2, 0, 1) / 255):
        image = image.to(dtype)
        image[2, -1, -1] = value
        with pytest.raises(ValueError, match="NaN" if math.isnan(value) else r"\[0, 1\]"):
            upscaler(image)
        assert upscaler(image, check=False).shape == (3, 74, 90)


def test_a_little_overshoot_is_taken_and_the_result_clamped(upscaler):
    result = upscaler((IMAGE > 128) * 1.1 - 0.05)
    assert (result.min(), result.max()) == (0, 1)


@pytest.mark.parametrize(
    ("dial", "error", "cause"),
    [
        ({"eta": -1}, ValueError, "0 or more"),
        ({"eta": math.nan}, ValueError, "0 or more"),
        ({"budget": -0.1}, ValueError, "0 or more"),
        ({"eta": "4"}, TypeError, "a number"),
        ({"branch": 1.0}, TypeError, "whole number"),
        ({"branch": 4}, ValueError, "0 to 3"),
        ({"branch": -5}, ValueError, "0 to 3"),
        ({"eta": 0, "branch": 0}, ValueError, "one dial"),
        ({"out": np.empty((74, 90, 3))}, TypeError, "type"),
        ({"out": np.empty((74, 91, 3), np.uint8)}, ValueError, "shape"),
        ({"out": torch.empty(74, 90, 3)}, TypeError, "an array"),
        ({"out": np.broadcast_to(np.uint8(0), (74, 90, 3))}, ValueError, "writeable"),
    ],
)
def test_a_bad_keyword_is_refused(upscaler, dial, error, cause):
    with pytest.raises(error, match=cause):
        upscaler(IMAGE, **dial)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "plian"}, "one of .*plain"),
        ({"scale": 0.5}, "from 1"),
        ({"scale": math.nan}, "from 1"),
        ({"scale": 2, "size": (9, 9)}, "not both"),
        ({"size": "big"}, "1920x1080"),
        ({"size": (0, 9)}, "1920x1080"),
        ({"size": (9.5, 9)}, "1920x1080"),
        ({"size": "x"}, "1920x1080"),
        ({"strength": 1.1}, "0 to 1"),
        ({"model": "nearest", "strength": 0.5}, "no network"),
        ({"precision": "fp8"}, "precision"),
        ({"rule": "ssim"}, "rule"),
        ({"backend": "jax"}, "backend"),
        ({"channels": "yuv"}, "channels"),
        ({"threads": 0}, "threads"),
        ({"device": "mps", "backend": "native"}, "takes cpu, cuda, not mps"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Upscaler(**options)


def test_gradients_flow_through_torch_and_are_refused_elsewhere(upscaler):
    image = (TENSOR[None] / 255).requires_grad_()
    with pytest.raises(ValueError, match='backend="torch"'):
        Upscaler(upscaler.model)(image)
    with torch.no_grad():
        expected = Upscaler(upscaler.model)(image)
    result = Upscaler(upscaler.model, backend="torch")(image)
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=0)
    result.sum().backward()
    assert image.grad.mean() == pytest.approx(4, rel=0.1)


def test_autocast_and_inference_mode_change_nothing(upscaler):
    image = TENSOR / 255
    fresh = pickle.loads(pickle.dumps(upscaler))
    with torch.inference_mode(), torch.autocast("cpu"):
        result = fresh(image, out=torch.empty(3, 74, 90))
    assert torch.equal(result, upscaler(image))
    assert torch.equal(fresh(image), result)


def test_it_runs_inside_a_compiled_function():
    def brighten(image):
        return armcuda.upscale(image * 0.5, 4) + 0.25

    image = TENSOR / 255
    assert torch.equal(torch.compile(brighten, backend="eager")(image), brighten(image))


def test_upscale_keeps_its_upscaler_until_the_file_changes(tmp_path):
    path = tmp_path / "model.safetensors"
    _kept_upscaler.cache_clear()
    for seed in (1, 2):
        model = random_model("espcn", 3, widths=(4,), seed=seed)
        model.save(path)
        for _ in range(3):
            result = armcuda.upscale(IMAGE, branch=-1, model=path, threads=1)
            assert np.array_equal(result, Upscaler(model)(IMAGE, branch=-1))
    assert _kept_upscaler.cache_info().misses == 2


def test_a_misspelt_keyword_names_the_function_that_was_called():
    for function, argument in ((armcuda.upscale, IMAGE), (armcuda.upscale_file, "a.png")):
        with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) .* 'scael'"):
            function(argument, scael=2)
    with pytest.raises(AttributeError, match="nonsense"):
        armcuda.nonsense  # noqa: B018
    assert issubclass(armcuda.FolderError, ValueError)


def test_info_names_engines_and_models(capsys, monkeypatch):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    for word in (armcuda._cpu.instruction_sets()[0], "CUDA engine", "plain-lossy", "x2 x3 x4"):
        assert word in printed
    monkeypatch.setenv("ARMCUDA_ISA", "mmx")
    assert main(["info"]) == 1
    assert "this machine runs" in capsys.readouterr().err
