"""Every type and layout of image, and the routing, in the emulator and on a GPU."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from cuda_targets import LAYERS
from edge_twin import opencv_scores
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler
from armcuda.engines.engine import ByPatch, OneBranch
from armcuda.images.scores import edge_scores
from armcuda.images.views import Image
from armcuda.models.tables import OPERATORS, SCORE_UNIT
from armcuda.networks.builder import build_graph
from armcuda.networks.costs import multiply_adds

# Each type's full scale, and the error allowed in it: its own rounding, and the network's fp16.
TYPES = {
    torch.uint8: (255, 1),
    torch.uint16: (65535, 40),
    torch.float16: (1, 1e-3),
    torch.bfloat16: (1, 2**-8),
    torch.float32: (1, 6e-4),
    torch.float64: (1, 6e-4),
}


def small_model(scale, widths=(4,), **options):
    def backbone(net, width, scale):
        net.skip = "bicubic"
        net.conv(net.conv(net.image, width, 3, "leaky"), 3, 1, upscale=scale)

    return random_model(build_graph(backbone, widths, scale, "small"), **options)


def as_type(levels, dtype):
    """`(H, W, C)` bytes as a `(C, H, W)` tensor, with finer detail where the type holds it."""
    unit = (levels + np.random.default_rng(0).uniform(-0.7, 0.7, levels.shape)).clip(0, 255) / 255
    return torch.tensor(unit * TYPES[dtype][0]).to(dtype).permute(2, 0, 1)


def numbers(tensor):
    return tensor.cpu().double().numpy()


# The shape of a buffer for a (C, H, W) image, and the image as a view of it.
LAYOUTS = {
    "planar": (lambda c, h, w: (c, h, w), lambda x: x),
    "interleaved": (lambda c, h, w: (h, w, c), lambda x: x.permute(2, 0, 1)),
    "padded planar": (lambda c, h, w: (c, h + 1, w + 8), lambda x: x[:, 1:, 4:-4]),
    "padded interleaved": (lambda c, h, w: (h, w + 8, c), lambda x: x[:, 4:-4].permute(2, 0, 1)),
    "misaligned planar": (lambda c, h, w: (c, h, w + 4), lambda x: x[:, :, 1:-3]),
    "odd rows": (lambda c, h, w: (h, w + 1, c), lambda x: x[:, :-1].permute(2, 0, 1)),
    "beside alpha": (lambda c, h, w: (h, w, c + 1), lambda x: x[:, :, :-1].permute(2, 0, 1)),
    "transposed": (lambda c, h, w: (c, w, h), lambda x: x.transpose(1, 2)),
}


def laid_out(pixels, layout, device):
    """A buffer on the device and its view that holds `pixels`, amid ones."""
    shape_of, view_of = LAYOUTS[layout]
    buffer = torch.ones(shape_of(*pixels.shape)).to(pixels.dtype)
    view_of(buffer).copy_(pixels)
    buffer = buffer.to(device)
    return buffer, view_of(buffer)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("channels", ["rgb", "bgr", "grey"])
def test_every_type_and_layout(target, channels, dtype, scale):
    model, order = small_model(scale), "rgb" if channels == "grey" else channels
    pixels = as_type(patchy_image(2, 35, 8, 1 if channels == "grey" else 3), dtype)
    ours = target.upscaler(model, channels=order)
    plain_torch = Upscaler(model, backend="torch", channels=order)
    for branch in (0, 1):
        expected = plain_torch(pixels, branch=branch)
        for layout in LAYOUTS:
            _, source = laid_out(pixels, layout, target.device)
            buffer, out = laid_out(torch.zeros(expected.shape).to(dtype), layout, target.device)
            ours(source, branch=branch, out=out)
            wanted = numbers(laid_out(expected, layout, "cpu")[0])
            assert largest_difference(numbers(buffer), wanted) <= TYPES[dtype][1], layout


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_branch_0_is_opencvs_bicubic_in_fp32(target, scale):
    pixels = np.random.default_rng(scale).random((11, 37, 3), np.float32)
    expected = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    result = target.upscale(small_model(scale), pixels, OneBranch(0))
    assert largest_difference(result, expected.clip(0, 1)) < 1e-5


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    ("patch", "size"), [(8, (17, 30)), (32, (33, 70)), (64, (66, 65)), (16, (1, 1))]
)
def test_scores_equal_opencvs(target, operator, patch, size):
    pixels = patchy_image(*size, patch)
    expected = np.floor(opencv_scores(pixels, patch, operator) * SCORE_UNIT + 1e-6).tolist()
    image = Image(torch.from_numpy(pixels).to(target.device))
    assert target.edge_scores(image, patch, operator).tolist() == expected


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_type_gets_the_scores_of_the_cpu(target, dtype, channels):
    pixels = as_type(patchy_image(20, 45, 8, channels), dtype).permute(1, 2, 0)
    scores = target.edge_scores(Image(pixels.to(target.device), bgr=True), 8, "laplacian")
    assert len(np.unique(scores)) > 10
    assert np.array_equal(scores, edge_scores(Image(pixels, bgr=True), 8, "laplacian"))


@pytest.mark.parametrize("ceilings", [{}, LAYERS], ids=["rolling", "layers"])
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("dial", [{"eta": math.inf}, {"budget": 0.6}], ids=["eta", "budget"])
def test_dials_route_as_torch_does(target, dial, operator, ceilings):
    model = small_model(2, (2, 5, 9), patch=8, operator=operator)
    model = replace(
        model,
        tables=replace(model.tables, high=160 if operator in ("laplacian", "seamless") else 60),
    )
    pixels = as_type(patchy_image(27, 45, 8), torch.uint8)
    plain_torch = Upscaler(model, backend="torch")
    assert len(np.unique(plain_torch.plan(pixels, **dial).branches)) > 2
    result = target.upscaler(model, ceilings)(pixels.to(target.device), **dial)
    assert largest_difference(numbers(result), numbers(plain_torch(pixels, **dial))) <= 1


@pytest.mark.parametrize("channels", [2, 4])
def test_batches_with_alpha(target, channels):
    model = small_model(4, patch=8)
    pictures = [patchy_image(9, 17, 8, channels, seed) for seed in (0, 1)]
    batch = torch.stack([as_type(picture, torch.uint8) for picture in pictures])
    result = target.upscaler(model)(batch.to(target.device), math.inf)
    expected = Upscaler(model, backend="torch")(batch, math.inf)
    assert largest_difference(numbers(result), numbers(expected)) <= 1


@pytest.mark.parametrize(("sample", "complaint"), [(math.nan, "NaN"), (200, "must lie in")])
def test_bad_floats_are_refused(target, sample, complaint):
    pixels = torch.full((3, 4, 5), 0.5, dtype=torch.float16)
    pixels[1, 2, 3] = sample
    with pytest.raises(ValueError, match=complaint):
        target.upscaler(small_model(2))(pixels.to(target.device), branch=1)


@pytest.mark.parametrize(
    ("route", "complaint"),
    [
        (OneBranch(2), "no such branch"),
        (ByPatch(np.array([[0, 7]], np.uint8)), "no such branch"),
        (ByPatch(np.zeros((2, 1), np.uint8)), "1x2 patches"),
    ],
)
def test_a_route_that_does_not_fit_is_refused(target, route, complaint):
    with pytest.raises(ValueError, match=complaint):
        target.upscale(small_model(2), patchy_image(3, 40), route)


@pytest.mark.parametrize("ceilings", [{"processors": 1}, LAYERS], ids=["rolling", "layers"])
def test_neighbouring_patches_share_their_context(target, ceilings):
    model = random_model("plain", 2, [8])
    engine, pixels = target.engine(model, ceilings), torch.from_numpy(patchy_image(96, 96))
    images = Image(pixels.to(target.device)), Image(pixels.repeat(2, 2, 1).to(target.device))
    useful = multiply_adds(model.graph, 1) * 4 * 32**2

    def overhead(*patches):
        branches = np.zeros((3, 3), np.uint8)
        branches[tuple(zip(*patches, strict=True))] = 1
        return engine.count_multiply_adds(*images, ByPatch(branches)) / useful

    together = overhead((1, 0), (1, 1), (2, 0), (2, 1))
    assert 1 < together < 0.95 * overhead((0, 0), (0, 2), (2, 0), (2, 2))
