"""The tiler, with torch modules as guests."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from guest_networks import Enlarger, Function, doubled, picture, spied, whole
from support import largest_difference, psnr

from armcuda import Upscaler, progress
from armcuda.engines.engine import UNCHANGED, ByPatch
from armcuda.engines.guests.engine import GuestEngine
from armcuda.engines.guests.tiler import Axis, usual_side
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.models.guests.network import SizeRules, Work
from armcuda.routing.dial import Dial


def run(model, pixels, branches, fill=0.0):
    out = np.full((len(pixels) * model.scale, pixels.shape[1] * model.scale, 3), fill, "f")
    engine = GuestEngine(model, "torch", None, 1, 1.0, "auto")
    engine.upscale(Image(pixels), Image(out), ByPatch(np.asarray(branches, np.uint8)))
    return out


@pytest.mark.parametrize(
    "options", [{}, {"border": True, "scale": 3}, {"stride": 4, "scale": 1}], ids=str
)
def test_any_plan_at_any_size_gives_the_whole_pictures_result(small_tiles, options):
    network, rng = Enlarger(**options), np.random.default_rng(0)
    model, stride = open_model(network), network.stride
    assert (model.scale, model.guest.rules.multiple) == (network.scale, stride)
    for trial in range(12):
        height, width = rng.integers(1, 260 // stride, 2) * stride
        pixels, grid = picture(height, width, seed=trial), (-(-height // 32), -(-width // 32))
        branches = rng.choice([0, 1, UNCHANGED], grid, p=rng.dirichlet([0.5] * 3))
        each = branches.repeat(32 * model.scale, 0).repeat(32 * model.scale, 1)
        learned = whole(network, pixels, 2 * network.border).numpy()
        each = each[: len(learned), : learned.shape[1], None]
        bicubic = Upscaler(model)(pixels, branch=0)
        expected = np.select([each == 1, each == 0], [learned, bicubic], 0.25)
        assert largest_difference(run(model, pixels, branches, 0.25), expected) < 1e-5, trial


def in_bands(upscaler, pixels):
    bands = list(upscaler.pipeline_for(pixels).bands(pixels, Dial()))
    assert len(bands) > 1
    return np.vstack(bands)


@pytest.mark.parametrize(
    ("enlarge", "scale"), [(Upscaler.__call__, 2), (Upscaler.__call__, 1.5), (in_bands, 2)]
)
def test_a_network_that_pools_leaves_no_seam_in_a_sky(small_tiles, monkeypatch, enlarge, scale):
    def tinted(image):
        return doubled(image + (image.mean() - 0.5) / 10)

    monkeypatch.setattr("armcuda.regions.BAND_BYTES", 2**17)
    sky = np.add.outer(np.linspace(0.2, 0.5, 230), np.linspace(0, 0.3, 300)).astype("f")[..., None]
    tint = enlarge(Upscaler(Function(tinted), scale), sky) - Upscaler(Function(doubled), scale)(sky)
    # Neighbouring tiles differ by two levels.
    assert np.ptp(tint) > 8 / 255
    assert max(np.abs(np.diff(tint, axis=axis)).max() for axis in (0, 1)) < 0.15 / 255


def test_a_remade_patch_matches_the_kept_ones_of_a_network_that_pools():
    model, pixels = open_model(Enlarger(pools=True)), picture(200, 200)
    branches = np.full((7, 7), UNCHANGED)
    branches[1, 1] = 1
    patch = np.s_[64:128, 64:128]
    assert np.array_equal(run(model, pixels, branches)[patch], Upscaler(model)(pixels)[patch])


def test_only_the_surroundings_of_routed_patches_are_computed():
    (model, shapes), branches = spied(), np.zeros((20, 40))
    branches[1, 2] = branches[7, 8] = 1
    run(model, picture(640, 1280), branches)
    assert shapes == [(96, 96)] * 2


@pytest.mark.parametrize("shape", [(1080, 1920), (1414, 1414), (1200, 1600)])
@pytest.mark.parametrize(("largest_tensor", "border"), [(256, 0), (1366, 19), (2e3, 0), (6e3, 0)])
def test_at_most_a_third_of_the_work_is_overlap(shape, largest_tensor, border):
    guest = replace(spied()[0].guest, work=Work(1, largest_tensor), border=border)
    axes = [Axis.of(guest, side, usual_side(guest)) for side in shape]
    given = [[axis.with_context(s).length + 2 * border for s in axis.spans()] for axis in axes]
    assert max(map(max, given)) <= usual_side(guest)
    assert math.prod(shape) / math.prod(map(sum, given)) >= 2 / 3


@pytest.mark.parametrize("window", [7, 16, 24, 64])
def test_tiles_start_on_multiples_of_the_window(window):
    axis = Axis.of(replace(spied()[0].guest, rules=SizeRules(window=window)), 2000, 384)
    assert {axis.with_context(span).start % window for span in axis.spans()} == {0}


def test_the_tile_halves_until_it_fits_and_stays_so():
    limit = [math.inf]

    def hungry(image):
        if max(image.shape) > limit[0]:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9 GiB")
        return doubled(image)

    (model, shapes), pixels = spied(hungry), picture(300, 520)
    upscaler, limit[0] = Upscaler(model), 128
    assert largest_difference(upscaler(pixels), pixels.repeat(2, 0).repeat(2, 1)) < 1e-6
    shapes.clear()
    upscaler(pixels)
    assert max(map(max, shapes)) == 128
    limit[0] = 20
    with pytest.raises(MemoryError, match=r"even for the smallest tile.*9 GiB"):
        upscaler(pixels)


def test_progress_rises_and_a_call_stops_within_a_tile(small_tiles):
    upscaler, pixels, shares = Upscaler(Enlarger()), picture(100, 170), []
    with progress.observed(shares.append):
        expected = upscaler(pixels)
    assert shares == sorted(shares) and shares[0] == 0 and 0.9 < shares[-1] <= 1

    def stop(share):
        if share > 0:
            raise InterruptedError

    with progress.observed(stop), pytest.raises(InterruptedError):
        upscaler(pixels[:20, :20])
    assert psnr(upscaler(pixels), expected, 1) > 150
