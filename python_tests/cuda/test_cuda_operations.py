"""Every operation of a graph, and the community's families, in the emulator and on a GPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from community import compact, esrgan
from cuda_targets import LAYERS, SM_86, SMALLEST_WINDOWS, both_paths, floats, reference, run
from random_graphs import random_operations
from support import largest_difference, patchy_image, psnr, random_model

from armcuda.engines.engine import UNCHANGED, ByPatch, OneBranch
from armcuda.models.catalogue import open_model
from armcuda.models.probe import probe_picture
from armcuda.networks.builder import build_graph

TOLERANCE = 3e-3  # of the range of pixels: fp16 rounds each value to 1 part in 2,000


def model_of(backbone, widths, scale, **options):
    return random_model(build_graph(backbone, widths, scale, "test"), **options)


def assert_agrees(target, model, pixels, route, ceilings=None, strength=1.0):
    expected = reference(model, pixels, route, strength)
    assert np.mean((expected > 0) & (expected < 1)) > 0.3, "clamping would hide an error"
    result = target.upscale(model, pixels, route, ceilings, strength)
    assert largest_difference(result, expected) < TOLERANCE


@pytest.mark.parametrize("seed", range(120))
def test_any_operations_in_any_order(target, seed):
    model, rng = (
        random_model(random_operations(seed), patch=8, seed=seed),
        np.random.default_rng(seed),
    )
    strength, channels = rng.choice([1, 1, 0.6]), rng.choice([1, 3, 3])
    size = rng.permutation([rng.integers(1, 8), rng.integers(1, 21)])
    if model.graph.fold > 1 and (strength < 1 or model.graph.channels == 1):
        size *= 4  # else the interpolation that is taken away would see the reflected rim
    pixels = floats(*size, seed)[:, :, :channels]
    route = ByPatch(rng.choice([0, 1, 2, 2], -(-size // 8)).astype(np.uint8))
    result = target.upscale(model, pixels, route, None, strength)
    assert largest_difference(result, reference(model, pixels, route, strength)) < TOLERANCE


@both_paths
@pytest.mark.parametrize("padding", ["zeros", "edge", "reflect"])
def test_a_chain_of_every_activation(target, padding, ceilings):
    def backbone(net, width, scale):
        net.padding, net.skip = padding, "nearest"
        x = net.clip(net.conv(net.image, width, 5), -0.3, 0.4)
        x = net.prelu(net.conv(net.silu(net.conv(x, width)), width))
        x = net.sigmoid(net.conv(x, width, 1) * 4) - 0.5
        net.conv(net.conv(x, width, 3, "tanh"), 3, upscale=scale)

    model = model_of(backbone, [11], 3)
    assert target.engine(model).describe(1)["kernels"] == "rolling"
    for size in ((1, 2), (11, 13)):
        assert_agrees(target, model, floats(*size), OneBranch(1), ceilings)


@pytest.mark.parametrize(("channels", "fold"), [(3, 1), (1, 1), (3, 2)])
def test_the_image_as_an_addend_and_as_a_gate(target, channels, fold):
    def backbone(net, width, scale):
        net.channels, count = channels, channels * fold**2
        image = net.unshuffle(net.image, fold)
        x = net.activate(net.conv(image, count) + image * 0.5, "tanh")
        net.conv(net.sigmoid(net.conv(x, count)) * image, channels, upscale=scale * fold)

    model = model_of(backbone, [1], 2)
    program = model.programs(keep_grey=True)[0]
    assert [step.pointwise_operands for step in program.instructions] == [(0,), (0,), ()]
    assert_agrees(target, model, floats(5, 7)[:, :, :channels], OneBranch(1))


@pytest.mark.parametrize("fold", [1, 2, 4])
@pytest.mark.parametrize("mode", ["edge", "reflect"])
def test_borders_of_inner_values_across_windows(target, mode, fold):
    def backbone(net, width, scale):
        x = net.conv(net.pad(net.unshuffle(net.image, fold), mode), width, 3, "leaky")
        y = net.conv(net.concat([net.pad(x, mode), net.conv(x, 3)]), width, 5, "leaky", upscale=2)
        net.conv(net.pad(y, mode), 3, upscale=fold)

    model, size = model_of(backbone, [3, 9], 2, patch=8 * fold), (5 * fold + 1, 43 * fold - 1)
    route = ByPatch(np.array([[2, 0, 1, 2, 2, 1]], np.uint8))
    assert_agrees(target, model, floats(*size), route, SMALLEST_WINDOWS)


@both_paths
@pytest.mark.parametrize("scale", range(1, 9))
@pytest.mark.parametrize("skip", ["nearest", "bicubic"])
def test_every_scale(target, skip, scale, ceilings):
    def backbone(net, width, scale):
        net.skip = skip
        net.conv(net.conv(net.image, width, 3, "leaky"), 3, 1, upscale=scale)

    model, route = model_of(backbone, [4], scale, patch=8), ByPatch(np.array([[1, 0]], np.uint8))
    assert_agrees(target, model, floats(3, 11), route, ceilings)
    assert_agrees(target, model, floats(3, 11)[:, :, :1], route, ceilings, strength=0.7)


@both_paths
@pytest.mark.parametrize("scale", [2, 3, 5])
@pytest.mark.parametrize(
    "branches",
    [[[UNCHANGED, 1, 0], [2, UNCHANGED, 1]], [[1, 1, UNCHANGED]] * 2, [[UNCHANGED] * 3] * 2],
)
def test_unchanged_patches_are_left_as_they_are(target, branches, scale, ceilings):
    model = model_of(partial(compact, depth=0), [2, 4], scale, patch=8)
    pixels, route = patchy_image(10, 20), ByPatch(np.array(branches, np.uint8))
    result = target.upscale(model, pixels, route, ceilings)
    assert largest_difference(result, reference(model, pixels, route)) <= 1
    kept = (route.branches == UNCHANGED).repeat(8 * scale, 0).repeat(8 * scale, 1)
    assert (result[kept[: 10 * scale, : 20 * scale]] == 77).all()


def test_more_branches_than_one_launch_holds(target):
    model = model_of(partial(compact, depth=12), range(1, 7), 2, patch=8)
    route = ByPatch(np.arange(7, dtype=np.uint8)[None])
    assert target.engine(model).describe(6)["kernels"] == "rolling"
    assert_agrees(target, model, floats(2, 56), route)


def test_a_thousand_layers(target):
    def backbone(net, width, scale):
        x = net.conv(net.image, width)
        for _ in range(499):
            x = net.conv(net.conv(x, width, 1, "tanh"), width, 1) * 0.05 + x
        net.conv(x, 3, upscale=scale)

    assert_agrees(target, model_of(backbone, [4], 2), floats(2, 3), OneBranch(1))


def test_thousands_of_channels_and_many_sources(target):
    def backbone(net, width, scale):
        narrow = [net.conv(net.image, 3, 1, "leaky") for _ in range(40)]
        net.conv([net.conv(net.image, width, 1, "leaky"), *narrow], 3, 1, upscale=scale)

    assert_agrees(target, model_of(backbone, [3000], 2), floats(2, 3), OneBranch(1))


def test_the_widest_context(target):
    """Each layer only moves the picture by 4 pixels, so a result comes from 256 pixels away."""

    def backbone(net, width, scale):
        x = net.image
        for _ in range(64):
            x = net.conv(x, 3, 9, bias=False, name="move")

    model = replace(model_of(backbone, [3], 1, patch=8), context=256)
    model.weights["move.weight"][:] = 0
    model.weights["move.weight"][:, :, 4, 8] = np.eye(3)
    pixels, branches = floats(1, 270), np.full((1, 34), UNCHANGED, np.uint8)
    branches[0, 0] = 1
    result = target.upscale(model, pixels, ByPatch(branches))
    assert largest_difference(result[:, :8], pixels[:, 256:264]) < TOLERANCE


@pytest.mark.parametrize(
    ("width", "depth", "ceilings", "kernels"),
    [(24, 8, SM_86, "rolling"), (64, 8, {}, "rolling"), (64, 16, {}, "layers")],
)
def test_compact_takes_the_rolling_kernel_where_it_fits(emulator, width, depth, ceilings, kernels):
    model = model_of(partial(compact, depth=depth), [width], 2)
    assert emulator.engine(model, ceilings).describe(1)["kernels"] == kernels
    assert_agrees(emulator, model, floats(4, 6), OneBranch(1), ceilings)


def test_span(target):
    assert_agrees(target, random_model("span", 2, [12]), floats(7, 9), OneBranch(1))


def test_esrgan(target):
    model = model_of(partial(esrgan, blocks=1), [16], 4)
    assert_agrees(target, replace(model, context=12), floats(4, 5), OneBranch(1))


@pytest.mark.parametrize(
    "name",
    ["realesr-animevideov3-x4.param", "team38_span_ch28_slim.pth", "4xSPANkendata_fp32.onnx"],
)
def test_real_community_models_agree_to_55_db(target, models_folder, name):
    model, pixels = open_model(models_folder / name), probe_picture()[12:28, 14:30]
    result = target.upscale(model, pixels, OneBranch(1))
    assert psnr(result, reference(model, pixels, OneBranch(1))) >= 55


@both_paths
@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 16])
def test_video_models_on_luma_planes(target, bits, scale, ceilings):
    """Deep video comes with its levels in the high bits."""
    model, dtype = random_model("video", scale, patch=8), np.uint8 if bits == 8 else np.uint16
    level = (np.iinfo(dtype).max + 1) >> bits
    plane = (floats(9, 19)[:, :, :1] * 2**bits).astype(dtype) * dtype(level)
    route = ByPatch(np.array([[2, 1, 0], [1, 2, 2]], np.uint8))
    engine = target.engine(model, ceilings)
    assert engine.describe(2)["kernels"] == ("layers" if ceilings == LAYERS else "rolling")
    result = run(engine, model, plane, route, target.device)
    assert largest_difference(result, reference(model, plane, route)) <= (1 if bits == 8 else 40)
    flat = np.full_like(plane, plane[0, 0, 0])
    assert (run(engine, model, flat, route, target.device) == flat[0, 0, 0]).all()
