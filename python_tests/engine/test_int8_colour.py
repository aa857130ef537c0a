"""Colour networks in int8: against the naive twin, and against fp32."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from int8_twin import colour_model, expected_result, integer_networks, random_colour_case
from PIL import Image as Pillow
from PIL import ImageDraw
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, _cpu
from armcuda.calibration import ranges as calibration
from armcuda.data.inputs import Inputs
from armcuda.data.reduction import reduce_bicubic
from armcuda.engines import int8
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.native import finish, instruction_set

KERNELS = list(filter(_cpu.has_int8, _cpu.instruction_sets()))
pytestmark = pytest.mark.skipif(not KERNELS, reason="needs AVX2 or NEON's dot product")


@pytest.fixture(autouse=True)
def widths_up_to_16_take_int8(monkeypatch):
    monkeypatch.setitem(int8.WIDEST, instruction_set(), 16)


def with_needed(model, *needed):
    return replace(model, ranges=replace(model.ranges, needed=np.uint8(needed)))


@pytest.mark.parametrize("seed", range(16))
def test_every_instruction_set_matches_the_naive_twin(seed):
    model, picture, branches = random_colour_case(seed)
    expected = expected_result(model, picture, branches, untouched=0.25)
    source = Image(np.float32(picture / 255) if seed % 2 else picture)
    for name in KERNELS:
        engine = _cpu.Int8Engine(integer_networks(model), 3, model.scale, name)
        for threads in (1, 3):
            result = np.full(expected.shape, 0.25, np.float32)
            images = source.native(), Image(result).native()
            finish(engine.upscaling(*images, model.patch, branches, threads))
            # The twin's bicubic weights have 14 bits.
            assert largest_difference(result, expected) < 3e-4, name


@pytest.mark.parametrize("activation", ["leaky", "prelu", "relu"])
@pytest.mark.parametrize(("scale", "strength"), [(1, 1), (3, 0.4), (4, 1)])
def test_int8_follows_fp32_in_any_type_and_order(scale, strength, activation):
    model, picture = colour_model(scale, activation=activation), patchy_image(64, 96, 16)
    forms = [(picture, 255, "rgb"), (picture[:, :, 1], 255, "rgb"), (picture / 255, 1, "rgb")]
    for pixels, white, order in [*forms, (picture[:, :, ::-1] * np.uint16(257), 65535, "bgr")]:
        rounded, exact, bicubic = (
            Upscaler(model, strength=strength, channels=order, precision=each)(pixels, branch=at)
            for each, at in (("auto", -1), ("fp32", -1), ("fp32", 0))
        )
        assert psnr(bicubic, exact, white) + 10 < psnr(rounded, exact, white) < 85


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("patch", [8, 24, 64])
def test_a_patchs_contrast_is_its_largest_step(patch, channels):
    rng = np.random.default_rng(patch)
    picture = (rng.random((75, 131, channels)) ** 900 * 200 + rng.random((75, 1, 1)) * 9).astype(
        "u1"
    )
    grid = -(-75 // patch), -(-131 // patch)
    wanted, expected = rng.random(grid) < 0.8, np.full(grid, 180)
    for row, column in np.argwhere(wanted):
        window = picture[
            tuple(slice(max(at * patch - 4, 0), (at + 1) * patch + 4) for at in (row, column))
        ]
        steps = (np.abs(np.diff(window.astype(int), axis=axis)).max() for axis in (0, 1))
        expected[row, column] = min(max(steps), 180)
    for name in _cpu.instruction_sets():
        for form in picture, picture * np.uint16(257), np.asfortranarray(picture / 255):
            job = _cpu.finding_contrasts(Image(form).native(), patch, wanted, 180, name, 2)
            assert np.array_equal(finish(job), expected)


def test_a_faint_area_gets_finer_steps_unless_an_edge_is_near():
    model, faint = colour_model(), patchy_image(32, 128, 16) // 12 + 100
    faint[:, 98:] += 100
    exact = Upscaler(model, precision="fp32")(faint / 255, branch=-1)
    # Floats take every version that there is, so one is taken away.
    coarse = replace(
        model.ranges,
        contrasts=np.uint8([255]),
        sums=model.ranges.sums[:, :1],
        needed=np.uint8([1, 1]),
    )
    one, two = (
        Upscaler(each)(faint / 255, branch=-1)
        for each in (replace(model, ranges=coarse), with_needed(model, 1, 1))
    )
    assert psnr(two[:, :128], exact[:, :128], 1) > psnr(one[:, :128], exact[:, :128], 1) + 10
    assert np.array_equal(two[:, 128:], one[:, 128:])


def test_widths_that_are_unfit_or_too_wide_run_in_the_float_executor(monkeypatch):
    model, picture = colour_model(patch=16), patchy_image(40, 90, 16)
    branches = np.random.default_rng(0).integers(3, size=(3, 6), dtype=np.uint8)
    rounded, exact = (
        Upscaler(m).run(picture, branches) for m in (model, replace(model, ranges=None))
    )
    is_wide = (branches == 2).repeat(32, 0).repeat(32, 1)[:80, :180, None]
    expected = np.where(is_wide, exact, rounded)
    assert not np.array_equal(expected, rounded) and not np.array_equal(expected, exact)
    assert np.array_equal(Upscaler(with_needed(model, 2, 0)).run(picture, branches), expected)
    monkeypatch.setitem(int8.WIDEST, instruction_set(), 8)
    assert np.array_equal(Upscaler(model).run(picture, branches), expected)


@pytest.mark.parametrize("factor", [0, 1e-4, 1, 1e6])
def test_any_ranges_keep_flat_colour_and_cannot_saturate_avx2(factor):
    model = colour_model(3, activation="prelu")
    model = replace(
        model, ranges=replace(model.ranges, sums=model.ranges.sums * np.float32(factor))
    )
    for layer in (layer for network in integer_networks(model) for layer in network[1:]):
        assert np.abs(layer.weights).max() <= 127
        assert np.abs(layer.weights[:, 0::2] + layer.weights[:, 1::2]).max() <= 128
    colour = np.uint16([40123, 7, 65535])
    assert (Upscaler(model)(np.tile(colour, (9, 9, 1)), branch=-1) == colour).all()


def test_ranges_are_stored_and_must_fit(tmp_path):
    model, picture = colour_model(), patchy_image(20, 20)
    model.save(tmp_path / "model.safetensors")
    np.testing.assert_equal(
        vars(Model.load(tmp_path / "model.safetensors").ranges), vars(model.ranges)
    )
    with pytest.raises(ValueError, match="ranges for int8"):
        with_needed(model, 3, 1)
    with pytest.raises(ValueError, match="ranges do not fit its network"):
        Upscaler(replace(random_model("espcn", 2, (8, 16)), ranges=model.ranges))(picture)


def test_calibration_keeps_int8_only_for_the_widths_that_lose_little(tmp_path, monkeypatch):
    Pillow.fromarray(skimage.data.astronaut()[:96, 180:276]).save(tmp_path / "picture.png")
    model, inputs = random_model("plain", 2, (4, 8, 32)), Inputs()
    pictures = inputs.folder(tmp_path, 2)
    monkeypatch.setattr(calibration, "DRAWN_SAMPLES", 2)
    monkeypatch.setattr(calibration, "_drawn", calibration._drawn.__wrapped__)
    ranges = calibration.with_ranges(model, pictures, inputs).ranges
    assert ranges.needed.tolist() == [1, 1]
    spans = np.ptp(ranges.sums[1, :, :-1, :, :8], axis=2)
    assert spans[0].mean() > 1.5 * spans[1].mean() > 3 * spans[2].mean() > 0

    # Ranges a thousand times too wide leave nothing of a network that helps.
    shipped, measure = Upscaler("plain", 2).model, calibration.extreme_sums
    monkeypatch.setattr(calibration, "extreme_sums", lambda *given: 1000 * measure(*given))
    assert calibration.with_ranges(shipped, pictures, inputs).ranges is None


@pytest.mark.parametrize("name", ["plain", "plain-lossy"])
@pytest.mark.parametrize("branch", [1, 2])
class TestTheShippedModels:
    @pytest.fixture
    def both(self, name, branch):
        """A picture's result in int8, and in fp32."""
        upscalers = [Upscaler(name, 4, precision=each) for each in ("auto", "fp32")]
        return lambda picture: [upscaler(picture, branch=branch) for upscaler in upscalers]

    def test_lose_at_most_three_hundredths_of_a_decibel(self, both):
        for truth in skimage.data.coffee()[100:356, 200:456], skimage.data.page()[:160, :256, None]:
            truth = np.broadcast_to(truth, (*truth.shape[:2], 3)).copy()
            rounded, exact = both(reduce_bicubic(truth, 4))
            assert largest_difference(rounded, exact) > 1
            assert psnr(exact, truth) - psnr(rounded, truth) <= 0.03

    def test_follow_fp32_on_white_text(self, both):
        text = Pillow.new("RGB", (96, 16))
        ImageDraw.Draw(text).text((2, 2), "White TEXT #@%", fill="white")
        assert psnr(*both(np.asarray(text))) > 38

    def test_leave_a_sky_smooth(self, both):
        y, x = np.indices((40, 96))
        sky = np.dstack([90 + 0.1 * x + 0.2 * y, 140 + 0.6 * x, 220 - 1.5 * y])
        assert largest_difference(*both(sky.round().astype(np.uint8))) <= 2
        rounded, exact = both(np.uint16(sky * 257))
        assert psnr(rounded, exact, 65535) > 65  # rounding to 8 bits gives 59
