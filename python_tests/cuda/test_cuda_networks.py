"""Every kind of network against torch, in the emulator and on a GPU."""

from dataclasses import replace
from math import gcd

import numpy as np
import pytest
from cuda_targets import (
    KIB,
    LAYERS,
    SM_75,
    SM_86,
    SMALLEST_WINDOWS,
    both_paths,
    floats,
    reference,
    run,
)
from random_graphs import random_graph
from skimage import data
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler
from armcuda.engines.engine import ByPatch, OneBranch
from armcuda.networks.backbones import BACKBONES
from armcuda.networks.builder import build_graph

# Of the range of pixels, a quarter of a grey level: fp16 rounds each value to 1 part in 2,000.
TOLERANCE = 1e-3


def assert_agrees(target, model, pixels, route, ceilings=None):
    expected, bicubic = (reference(model, pixels, own) for own in (route, OneBranch(0)))
    assert np.mean((expected > 0) & (expected < 1)) > 0.5, "clamping would hide an error"
    # A network that adds little to the skip must still get that little right.
    tolerance = min(3 * TOLERANCE, 1e-6 + largest_difference(expected, bicubic) / 100)
    assert largest_difference(target.upscale(model, pixels, route, ceilings), expected) < tolerance


@both_paths
@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("backbone", ["plain", "fsrcnn", "espcn"])
def test_narrow_backbones_at_every_width(target, backbone, scale, ceilings):
    # Each alone, as a narrow slice of random weights would add almost nothing to the skip.
    for width in BACKBONES[backbone][1]:
        pixels = floats(*((13, 37) if scale == 4 else (9, 11)), seed=width)
        assert_agrees(
            target, random_model(backbone, scale, [width]), pixels, OneBranch(1), ceilings
        )


@pytest.mark.parametrize(
    ("backbone", "scale", "width"),
    [("carn", 4, 36), ("carn", 3, 64), ("srresnet", 4, 20), ("srresnet", 2, 52)],
)
def test_deep_backbones(target, backbone, scale, width):
    model = random_model(backbone, scale, [width])
    assert_agrees(target, model, floats(7, 9), OneBranch(1))


@pytest.mark.parametrize(
    ("backbone", "width", "ceilings", "kernels"),
    [
        ("plain", 32, SM_86, "rolling"),
        ("plain", 16, SM_75, "rolling"),
        ("plain", 32, SM_75, "layers"),
        ("plain-large", 48, {}, "rolling"),
        ("plain-large", 48, SM_86, "layers"),
    ],
)
def test_what_does_not_fit_runs_layer_by_layer(target, backbone, width, ceilings, kernels):
    model = random_model(backbone, 4, [width])
    if target.limits().block_shared_bytes >= ceilings.get("block_shared_bytes", 227 * KIB):
        assert target.engine(model, ceilings).describe(1)["kernels"] == kernels
    assert_agrees(target, model, floats(10, 12), OneBranch(1), ceilings)


@both_paths
@pytest.mark.parametrize("size", [(1, 1), (1, 70), (67, 1), (2, 3), (41, 97)])
def test_any_size(target, size, ceilings):
    model = random_model("plain", 2, [9])
    for branch in (0, 1):
        assert_agrees(target, model, floats(*size), OneBranch(branch), ceilings)


@pytest.mark.parametrize("seed", range(20))
def test_random_networks_on_mixed_plans(target, seed):
    model = random_model(random_graph(seed), patch=8, seed=seed)
    branches = np.random.default_rng(seed).permutation([[0], [1], [2]]).astype(np.uint8)
    pixels, branches = (floats(19, 7), branches) if seed % 2 else (floats(6, 21), branches.T)
    assert_agrees(target, model, pixels, ByPatch(branches))


@both_paths
@pytest.mark.parametrize(
    ("kernels", "groups", "padding", "blind"),
    [
        ((9, 7, 1), 1, "zeros", True),
        ((1, 9, 5), 3, "edge", False),
        ((5, 3, 3), 21, "edge", True),
        ((7, 1, 9), 7, "zeros", False),
        ((1, 3, 1), 1, "edge", True),
    ],
)
def test_chains_of_any_kernels_and_groups(target, kernels, groups, padding, blind, ceilings):
    def backbone(net, width, scale):
        net.padding, net.mean = padding, (0.45, 0.4, 0.5)
        x = net.conv(net.image, width, kernels[0], "prelu", groups=gcd(groups, 3), zero_mean=blind)
        net.conv(
            net.conv(x, width, kernels[1], "tanh", groups=groups), 3, kernels[2], upscale=scale
        )

    model = random_model(build_graph(backbone, [21], 2, "chain"))
    assert target.engine(model).describe(1)["kernels"] == "rolling"
    assert_agrees(target, model, floats(19, 6), OneBranch(1), ceilings)


@both_paths
@pytest.mark.parametrize("patch", [8, 24, 32, 64])
def test_mixed_plans_have_no_seams(target, patch, ceilings):
    model = random_model("plain", 2, [8, 10], patch=patch)
    pixels = floats(70, 75)
    shape = [-(-side // patch) for side in pixels.shape[:2]]
    branches = np.random.default_rng(patch).choice(3, shape, p=[0.25, 0.25, 0.5]).astype(np.uint8)
    branches[0, :2], branches[-1, -2:] = (1, 2), (0, 2)
    assert_agrees(target, model, pixels, ByPatch(branches), ceilings)


def test_more_patches_than_the_listing_kernel_has_threads(target):
    def backbone(net, width, scale):
        net.conv(net.image, 3, 1, upscale=scale)

    model = random_model(build_graph(backbone, [1], 2, "tiny"), patch=8)
    branches = (np.random.default_rng(0).random((24, 23)) < 0.8).astype(np.uint8)
    assert_agrees(target, model, floats(190, 181), ByPatch(branches))


@pytest.mark.parametrize("backbone", ["plain", "espcn"])
def test_a_pixel_does_not_depend_on_how_the_work_is_cut(target, backbone):
    model, pixels = random_model(backbone, 2, [8]), floats(45, 70)
    whole = target.upscale(model, pixels, OneBranch(1))
    assert np.array_equal(target.upscale(model, pixels, OneBranch(1), {"processors": 1}), whole)
    one_window = target.upscale(model, pixels, OneBranch(1), LAYERS)
    many_windows = target.upscale(model, pixels, OneBranch(1), LAYERS | SMALLEST_WINDOWS)
    assert np.array_equal(many_windows, one_window)


def test_windows_of_a_mixed_plan_with_a_shuffle_in_the_middle(target):
    def backbone(net, width, scale):
        x = net.conv(net.conv(net.image, width, 5, "relu"), width, 3, "relu", upscale=2)
        net.conv(net.conv(x, width, 3, residual=x), 3, 3, upscale=2)

    model = random_model(build_graph(backbone, [3, 5], 4, "middle"), patch=24)
    branches = np.array([[2, 1, 0], [0, 2, 2]], np.uint8)
    assert_agrees(target, model, floats(40, 52), ByPatch(branches), SMALLEST_WINDOWS)


def test_short_context_changes_only_pixels_near_a_border(target):
    exact = random_model("plain", 2, [8], patch=16)
    pixels, route = floats(32, 48), ByPatch(np.array([[1, 1, 0], [1, 1, 0]], np.uint8))
    result = target.upscale(replace(exact, context=2), pixels, route, LAYERS)
    errors = np.abs(result - reference(exact, pixels, route)).max((0, 2))
    # Zeros begin 3 pixels beyond the border, and each of 7 layers carries them one pixel further.
    assert errors[: 2 * (32 - 5)].max() < TOLERANCE < errors[2 * 31 : 2 * 32].max() < 0.5


@both_paths
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_plain_keeps_a_flat_colour_exactly(target, dtype, ceilings):
    model = random_model("plain")
    # Large weights would magnify any rounding in the first layer.
    model = replace(model, weights={name: 4 * weight for name, weight in model.weights.items()})
    engine, rng = target.engine(model, ceilings), np.random.default_rng(0)
    for branch in range(model.graph.branches):
        colour = rng.integers(np.iinfo(dtype).max // 3, np.iinfo(dtype).max, 3).astype(dtype)
        result = run(engine, model, np.tile(colour, (5, 7, 1)), OneBranch(branch), target.device)
        assert (result == colour).all()


@both_paths
def test_a_bright_16_bit_ramp_keeps_its_steps(target, ceilings):
    model = random_model("plain", 2, [8])
    ramp = np.tile(np.arange(65000, 65200, dtype=np.uint16)[:, None], (3, 1, 3))
    for route in map(OneBranch, (0, 1)):
        result = target.upscale(model, ramp, route, ceilings)
        assert largest_difference(result, reference(model, ramp, route)) <= 1
        assert len(np.unique(result)) >= 200


def photograph(height, width):
    return np.ascontiguousarray(data.astronaut()[90 : 90 + 3 * height : 3, 170::3][:, :width])


@pytest.mark.parametrize("branch", [1, 2, 3])
def test_the_authors_fsrcnn_is_within_a_grey_level(target, authors_folder, branch):
    model, pixels = Upscaler(authors_folder / "arm-fsrcnn.pth").model, photograph(30, 40)
    result = target.upscale(model, pixels, OneBranch(branch))
    assert largest_difference(result, reference(model, pixels, OneBranch(branch))) <= 1


@pytest.mark.parametrize("branch", [1, 2, 3])
def test_the_authors_carn_agrees_to_60_db(target, authors_folder, branch):
    model, pixels = Upscaler(authors_folder / "arm-carn.pth").model, photograph(16, 16)
    result = target.upscale(model, pixels, OneBranch(branch))
    assert psnr(result, reference(model, pixels, OneBranch(branch))) >= 60


def test_the_authors_carn_agrees_to_60_db_beside_a_border(target, authors_folder):
    model, pixels = Upscaler(authors_folder / "arm-carn.pth").model, photograph(8, 64)
    route, inside = ByPatch(np.array([[1, 0]], np.uint8)), np.s_[:, : 4 * 30]
    result = target.upscale(model, pixels, route)
    assert psnr(result[inside], reference(model, pixels, route)[inside]) >= 60


def test_the_default_model_is_within_a_grey_level(target):
    model, pixels = Upscaler().model, patchy_image(12, 40)
    engine = target.engine(model)
    for route in map(OneBranch, range(model.graph.branches)):
        result = run(engine, model, pixels, route, target.device)
        assert largest_difference(result, reference(model, pixels, route)) <= 1
