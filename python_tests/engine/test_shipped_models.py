"""The weights in the package: what they promise, and the quality that the docs state."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from support import largest_difference, psnr, shared

import armcuda
from armcuda import Upscaler
from armcuda.data.codecs import compress_jpeg, compress_video
from armcuda.data.folders import PictureFolder
from armcuda.data.graphics import dot_screen
from armcuda.data.metrics import compare, shave
from armcuda.data.reduction import crop_to_multiple, reduce_bicubic, resize
from armcuda.models.catalogue import WEIGHTS, shipped_models
from armcuda.networks.costs import multiply_adds, receptive_radius

SHIPPED = [(name, scale) for name, scales in shipped_models().items() for scale in scales]
TEACHERS = {"restore": "RealESRGAN_General_x4_v3", "drawn": "realesr-animevideov3-x4"}
PHOTOGRAPHS = (data.astronaut, data.coffee, data.chelsea, data.rocket)


def quality(result, truth, scale):
    return psnr(shave(result, scale), shave(truth, scale))


def test_the_set_is_whole_and_small():
    every = [2, 3, 4]
    only_x4 = {"espcn": [4], "fsrcnn": [4], "plain-large": [4]}
    assert shipped_models() == {
        "plain": every,
        "plain-lossy": every,
        "video": every,
        "drawn": every,
        "restore": [1, *every],
        **only_x4,
    }
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 7e6
    assert multiply_adds(Upscaler().model.graph, 3) <= 80_000


@pytest.mark.parametrize(("name", "scale"), [each for each in SHIPPED if each[0] not in TEACHERS])
def test_each_beats_bicubic_on_every_photograph_of_its_kind(name, scale):
    upscaler = Upscaler(name, scale)
    assert upscaler.model.context == receptive_radius(upscaler.model.graph)
    assert upscaler.model.training["pictures"] == 347
    for photograph in PHOTOGRAPHS:
        truth = crop_to_multiple(photograph(), 2 * scale)
        small = reduce_bicubic(truth, scale)
        if name == "plain-lossy":
            small = compress_jpeg(small, 75)
        elif name == "video":
            small = compress_video(small, "h264", 22)
        bicubic = quality(upscaler(small, branch=0), truth, scale)
        assert quality(upscaler(small), truth, scale) > bicubic


@pytest.mark.parametrize(
    ("name", "scale"), [each for each in SHIPPED if each[0] not in ("espcn", "fsrcnn")]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_flat_colour_stays_that_colour(name, scale, dtype):
    upscaler, top = Upscaler(name, scale), np.iinfo(dtype).max
    colours = [(0, 0, 0), (top, top, top), *np.random.default_rng(0).integers(top, size=(6, 3))]
    for colour in colours:
        for branch in range(upscaler.model.graph.branches):
            assert (upscaler(np.full((21, 19, 3), colour, dtype), branch=branch) == colour).all()


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_restore_cleans_every_patch_and_keeps_the_colours(scale):
    upscaler = Upscaler("restore", scale)
    for photograph in PHOTOGRAPHS:
        small = compress_jpeg(reduce_bicubic(crop_to_multiple(photograph(), 2), 2), 40)
        assert upscaler.plan(small).branches.all()
        assert largest_difference(upscaler(small).mean((0, 1)), small.mean((0, 1))) < 1


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_restore_smooths_the_steps_of_a_jpeg_sky(scale):
    rows, columns = np.mgrid[:96, :128, :1][:2]
    sky = compress_jpeg((0.22 * rows + 0.07 * columns + (90, 140, 200)).astype(np.uint8), 50)

    def steepest_steps(**dial):
        result = Upscaler("restore", scale)(sky / np.float32(255), **dial)
        return np.quantile(np.abs(np.diff(result, axis=0)), 0.98)

    assert steepest_steps() < 0.45 * steepest_steps(branch=0)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_drawn_keeps_screentone_even_and_skips_flat_colour(scale):
    upscaler = Upscaler("drawn", scale)
    dots = 255 * (dot_screen((96 * scale,) * 2, 4.3 * scale, 45) > 0.35).astype(np.uint8)
    truth = np.dstack([dots] * 3)
    small = compress_jpeg(reduce_bicubic(truth, scale), 60)
    bicubic = quality(upscaler(small, branch=0), truth, scale)
    assert quality(upscaler(small), truth, scale) > bicubic + 1
    flat = np.full((96, 96, 3), (200, 120, 40), np.uint8)
    assert upscaler.plan(flat).cost == 0


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_restore_more_than_halves_heavy_noise(scale):
    noisy = (128 + np.random.default_rng(0).normal(0, 18, (64, 64, 3))).astype(np.uint8)
    assert Upscaler("restore", scale)(noisy).std() < 18 / 2


def test_restore_x1_brings_a_bad_jpeg_nearer_its_truth():
    truth = data.chelsea()
    damaged = compress_jpeg(truth, 30)
    assert psnr(Upscaler("restore", 1)(damaged), truth) > psnr(damaged, truth)


@pytest.mark.parametrize(("name", "teacher"), TEACHERS.items())
def test_the_teachers_licence_ships_beside_each_student(name, teacher):
    taught_by = {Upscaler(name, each).model.training["teacher"] for each in shipped_models()[name]}
    notice = (WEIGHTS / f"{name}-NOTICE.txt").read_text()
    assert taught_by == {teacher} and teacher in notice and "BSD 3-Clause" in notice


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_plain_keeps_the_grey_of_thin_lines_and_of_dither(scale):
    upscaler, exact = Upscaler("plain", scale), Upscaler("plain", scale, precision="fp32")
    for column in (32, 40):  # at a patch's border, a line gets a narrower branch
        line = np.full((64, 64, 3), 235, np.uint8)
        line[:, column] = 120
        for picture in line, line.swapaxes(0, 1):
            assert exact(picture).min() > 70
            assert largest_difference(upscaler(picture).min(), exact(picture).min()) <= 3
    dither = np.tile(np.array([[255, 170], [170, 255]], np.uint8), (16, 16))
    assert upscaler(dither).mean() == pytest.approx(dither.mean(), abs=3)


def test_a_patch_is_what_its_branch_gives_on_the_whole_image():
    upscaler, image = Upscaler(), data.astronaut()[:301, :333]
    plan, result = upscaler.plan(image, budget=0.3), armcuda.upscale(image, budget=0.3)
    owners = np.kron(plan.branches, np.ones((4 * plan.patch,) * 2, np.uint8))[:1204, :1332]
    assert len(np.unique(owners)) >= 3
    for branch in np.unique(owners):
        whole = upscaler(image, branch=branch)
        assert largest_difference(result[owners == branch], whole[owners == branch]) <= 1


@pytest.mark.parametrize(
    ("name", "scale", "decibels"),
    [
        ("plain", 2, 37.44),
        ("plain", 3, 33.61),
        ("plain", 4, 31.27),
        ("plain-large", 4, 31.5),
        ("fsrcnn", 4, 30.5),
        ("espcn", 4, 30.5),
    ],
)
def test_set5(name, scale, decibels):
    upscaler, pictures = Upscaler(name, scale), PictureFolder(shared("images/test/Set5"), scale)
    figures = [
        compare(shave(upscaler(each.given_input, branch=-1), scale), shave(each.truth, scale))
        for each in pictures
    ]
    assert np.mean([each.psnr_y for each in figures]) >= decibels


@pytest.fixture(scope="module")
def photos():
    return [each.truth for each in PictureFolder(shared("images/test/photos"), 4)]


def test_the_default_beats_the_authors_full_fsrcnn(photos):
    rival, leads = Upscaler(shared("arm-net/arm-fsrcnn.pth")), []
    for truth in photos:
        small = reduce_bicubic(truth, 4)
        ours, theirs = armcuda.upscale(small), rival(small, branch=-1)
        leads.append(quality(ours, truth, 4) - quality(theirs, truth, 4))
    assert np.mean(leads) >= 0.1


@pytest.mark.parametrize(("scale", "median_gain"), [(2, 0.5), (4, 0.4)])
def test_the_lossy_model_beats_bicubic_on_every_jpeg(photos, scale, median_gain):
    upscaler, gains = Upscaler("plain-lossy", scale), []
    for truth in photos:
        small = compress_jpeg(reduce_bicubic(truth, scale), 75)
        bicubic = quality(upscaler(small, branch=0), truth, scale)
        gains.append(quality(upscaler(small), truth, scale) - bicubic)
    assert min(gains) > 0
    assert np.median(gains) >= median_gain


@pytest.mark.parametrize("jpeg", [40, 75])
def test_restore_is_near_its_teacher_and_as_near_the_truth_as_lanczos(photos, jpeg):
    student, gains = Upscaler("restore"), []
    teacher = Upscaler(shared("models/RealESRGAN_General_x4_v3.param"))
    for truth in photos:
        small = compress_jpeg(reduce_bicubic(truth, 4), jpeg)
        lanczos = resize(small, *truth.shape[:2], Image.Resampling.LANCZOS)
        ours, references = student(small), (teacher(small), truth)
        gains.append([quality(ours, each, 4) - quality(lanczos, each, 4) for each in references])
    to_teacher, to_truth = np.mean(gains, 0)
    assert to_teacher >= 4 and to_truth >= -0.1
