"""The int8 engine, against its naive twin and against fp32."""

from dataclasses import replace

import av
import numpy as np
import pytest
import skimage.data
from int8_twin import expected_result, integer_networks, random_case, video_model
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, _cpu
from armcuda.calibration.peaks import with_peaks
from armcuda.data.codecs import compress_video
from armcuda.data.reduction import reduce_bicubic
from armcuda.images.views import Image
from armcuda.native import finish

KERNELS = list(filter(_cpu.has_int8, _cpu.instruction_sets()))
pytestmark = pytest.mark.skipif(not KERNELS, reason="needs AVX2 or NEON's dot product")


@pytest.mark.parametrize("seed", range(24))
def test_every_instruction_set_gives_the_bits_of_the_naive_twin(seed):
    model, plane, branches = random_case(seed)
    expected = expected_result(model, plane, branches, untouched=77)
    step = 1 + (seed % 5 == 4)  # as in a picture with alpha
    source = Image(plane.repeat(step, 1)[:, ::step, None])
    for name in KERNELS:
        engine = _cpu.Int8Engine(integer_networks(model), 1, model.scale, name)
        for threads in (1, 3):
            canvas = np.full((len(expected), step * expected.shape[1] + 70), 77, plane.dtype)
            target = Image(canvas[:, :-70:step, None])
            finish(
                engine.upscaling(source.native(), target.native(), model.patch, branches, threads)
            )
            assert np.array_equal(target.pixels[:, :, 0], expected), name
            target.pixels[:] = 77
            assert (canvas == 77).all()


def test_threads_that_take_rows_from_each_other_change_nothing():
    model, plane = video_model(2, patch=16), patchy_image(400, 200, channels=1)[:, :, 0]
    branches = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 2, 2, 2]), (25, 13))
    alone, *shared = (
        Upscaler(model, threads=threads).run(plane, branches) for threads in (1, *[2, 3, 16] * 5)
    )
    assert all(np.array_equal(alone, result) for result in shared)


@pytest.mark.parametrize("scale, strength", [(1, 1), (2, 1), (2, 0.4), (3, 0), (3, 1), (4, 1)])
@pytest.mark.parametrize("white", [255, 65535])
def test_int8_follows_the_reference_to_the_borders(scale, strength, white):
    plane = patchy_image(37, 50, 8, 1, scale)
    model = with_peaks(video_model(scale), [plane])
    plane = plane.astype(np.min_scalar_type(white)) * (white // 255)
    reference = Upscaler(model, strength=strength, backend="torch")
    for branch in range(3):
        exact = reference(plane, branch=branch)
        rounded = Upscaler(model, strength=strength)(plane, branch=branch)
        assert largest_difference(rounded, exact) <= white / 255 * (1 if branch else 0.1) + 1
        assert psnr(rounded, exact, white) > 55


def test_fp32_floats_and_a_model_without_peaks_do_not_run_in_int8():
    model, plane = video_model(), patchy_image(40, 40, 8, 1) * np.uint16(257)
    exact = Upscaler(replace(model, peaks=None))(plane, branch=-1)
    assert np.array_equal(Upscaler(model, precision="fp32")(plane, branch=-1), exact)
    assert largest_difference(Upscaler(model)(plane / 65535, branch=-1) * 65535, exact) < 0.6
    assert largest_difference(Upscaler(model)(plane, branch=-1), exact) > 5


@pytest.mark.parametrize("backbone, scale", [("plain", 2), ("espcn", 2), ("video", 5)])
def test_a_network_that_does_not_suit_gets_no_peaks_and_is_refused_with_them(backbone, scale):
    model, plane = random_model(backbone, scale, (8,)), patchy_image(8, 8, channels=1)
    assert with_peaks(model, [plane]).peaks is None
    forged = replace(model, peaks=np.ones((1, len(model.graph.layers), 8), np.float32))
    with pytest.raises(ValueError, match="peaks do not fit its network"):
        Upscaler(forged)(plane, branch=-1)


@pytest.mark.parametrize("factor", [0, 1e-4, 1, 1e6])
def test_any_peaks_keep_flat_areas_and_cannot_saturate_avx2(factor):
    model = video_model(3)
    model = replace(model, peaks=model.peaks * np.float32(factor))
    for layer in (layer for network in integer_networks(model) for layer in network[1:]):
        assert np.abs(layer.weights).max() <= 127
        assert np.abs(layer.weights[:, 0::2] + layer.weights[:, 1::2]).max() <= 128
    assert (Upscaler(model)(np.full((9, 9), 40123, np.uint16), branch=-1) == 40123).all()


@pytest.mark.parametrize("scale", [2, 3, 4])
class TestTheShippedModels:
    def test_lose_at_most_two_hundredths_of_a_decibel(self, scale):
        for truth in skimage.data.camera()[60:348, 120:408], skimage.data.page()[:168, :288]:
            small = reduce_bicubic(truth[:, :, None].copy(), scale)
            small = compress_video(small, "h264", 24)[:, :, 0]
            for branch in (1, 2):
                exact, rounded = (
                    psnr(Upscaler("video", scale, precision=precision)(small, branch=branch), truth)
                    for precision in ("fp32", "auto")
                )
                assert abs(exact - rounded) > 0 and exact - rounded <= 0.02

    @pytest.mark.parametrize("kind, step", [(np.uint8, 1), (np.uint16, 257)])
    def test_keep_every_flat_level(self, scale, kind, step):
        levels, upscaler = (np.arange(256) * step).astype(kind), Upscaler("video", scale)
        for branch in range(3):
            result = upscaler(np.tile(levels.repeat(13), (3, 1)), branch=branch)
            middles = result.reshape(3 * scale, 256, 13, scale)[:, :, 6]
            assert (middles == levels[:, None]).all()

    @pytest.mark.parametrize("slope", [1 / 16, 1 / 3, 1.7])
    def test_do_not_band_a_ramp_of_ten_bits(self, scale, slope):
        def ramp(zoom):
            y, x = (np.indices((32 * zoom, 160 * zoom)) + 0.5) / zoom
            return 300 + slope * (x + 0.4 * y)

        frame = av.VideoFrame.from_ndarray(ramp(1).round().astype(np.uint16), "gray10le")
        inner = np.s_[6 * scale : -6 * scale, 6 * scale : -6 * scale]
        for branch in range(3):
            result = Upscaler("video", scale)(frame, branch=branch).to_ndarray()[inner]
            # Rounding to 10 bits leaves 0.29, and to 8 bits 1.15.
            assert np.sqrt(np.mean((result - ramp(scale)[inner]) ** 2)) < 0.6
            assert len(np.unique(result)) >= np.ptp(result)
