"""`armcuda calibrate`, against tables built the slow way with OpenCV."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support import psnr, random_model, shared
from training.picture_sets import photograph, refuse, save, succeed

from armcuda import Upscaler
from armcuda.calibration.context import needed_context
from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.calibration.survey import Patches
from armcuda.calibration.tables import Binning, build_tables, distinct_etas
from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.data.reduction import reduce_bicubic
from armcuda.models.model import Model
from armcuda.models.tables import SCORE_UNIT
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.costs import receptive_radius
from armcuda.training.checkpoint import Checkpoint


@pytest.fixture
def calibrated(tmp_path, capsys, checkpoint, photos):
    def run(*options, source=checkpoint, data=photos):
        succeed(capsys, "calibrate", source, data, "-o", tmp_path / "model.safetensors", *options)
        return Model.load(tmp_path / "model.safetensors")

    return run


def opencv_score(patch, operator):
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
    if operator == "laplacian":
        return cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S, ksize=3)).mean()
    kernel = np.outer([1, 2 if operator == "sobel" else 1, 1], [-1.0, 0, 1])
    edges = [cv2.filter2D(grey, cv2.CV_16S, each) for each in (kernel, kernel.T)]
    return np.mean([cv2.convertScaleAbs(edge) for edge in edges])


@pytest.mark.parametrize(
    "operator, bins, patch", [("laplacian", 30, 32), ("sobel", 7, 16), ("prewitt", 12, 24)]
)
def test_tables_are_the_means_of_their_bins(calibrated, photos, operator, bins, patch):
    model = calibrated("--operator", operator, "--bins", bins, "--patch", patch)
    tables, upscaler = model.tables, Upscaler(model)
    assert (tables.operator, tables.patch, tables.bins[2]) == (operator, patch, bins)
    scores, areas, errors = [], [], []
    for example in PictureFolder(photos, 2):
        small = reduce_bicubic(example.truth, 2)
        squares = np.stack([upscaler(small, branch=j) - 1.0 * example.truth for j in range(4)]) ** 2
        squares[:, :2] = squares[:, -2:] = squares[:, :, :2] = squares[:, :, -2:] = np.nan
        for y in range(0, small.shape[0], patch):
            for x in range(0, small.shape[1], patch):
                scores.append(opencv_score(small[y : y + patch, x : x + patch], operator))
                window = squares[:, 2 * y : 2 * (y + patch), 2 * x : 2 * (x + patch)]
                areas.append(np.isfinite(window[0]).sum())
                errors.append(np.nanmean(window, (1, 2, 3)))
    scores, areas, errors = np.array(scores), np.array(areas), np.array(errors)
    assert tables.low == pytest.approx(scores.min(), abs=1e-3)
    assert np.quantile(scores, 0.97) <= tables.high <= scores.max()

    which = tables.bin_of((scores * SCORE_UNIT).astype(np.int32))
    filled = np.unique(which)
    wanted = {
        "psnr": 10 * np.log10(255**2 / np.maximum(errors, 1 / 12)),
        "mse": -10 / math.log(10) * errors / np.average(errors[:, -1], weights=areas),
    }
    for rule, values in wanted.items():
        means = np.array([np.average(values[which == k], 0, areas[which == k]) for k in filled])
        for branch in range(4):
            row = np.interp(range(bins), filled, means[:, branch])
            assert tables.quality[rule][branch] == pytest.approx(row)


@pytest.mark.parametrize("rule, loss", [("mse", None), ("psnr", None), ("mse", 0.1)])
def test_the_default_eta_is_the_cheapest_within_its_loss(calibrated, photos, rule, loss):
    model = calibrated("--bins", 8, "--patch", 16, *(("--loss", loss) if loss else ()))
    upscaler = Upscaler(model, rule=rule)
    pairs = [(reduce_bicubic(each.truth, 2), each.truth) for each in PictureFolder(photos, 2)]

    def really(eta):
        figures = [
            (upscaler.plan(x, eta).cost, psnr(upscaler(x, eta)[2:-2, 2:-2], y[2:-2, 2:-2]))
            for x, y in pairs
        ]
        return np.mean(figures, 0)

    cost, quality = really(None)
    enough = really(math.inf)[1] - (loss or 0.03)
    cheaper = [each for each in map(really, np.geomspace(0.01, 1000, 40)) if each[0] < cost]
    assert quality >= enough - 1e-3
    assert len(cheaper) > 5 and all(lower < enough + 1e-3 for _, lower in cheaper)

    def routings(etas):
        return {model.tables.branch_of_bin(rule, eta, model.costs).tobytes() for eta in etas}

    assert routings(distinct_etas(model, rule)) >= routings(
        [*np.geomspace(1e-3, 1e5, 500), math.inf]
    )


def test_an_outlier_does_not_get_a_bin_of_its_own():
    scores = (np.append(np.linspace(0, 100, 599), 250) * SCORE_UNIT).astype(np.int32)[None]
    errors = np.stack([np.full((1, 600), 900), np.full((1, 600), 600)])
    errors[1, 0, -1] = 1000
    surveyed = [Patches("a", (32, 19200), {"laplacian": scores}, np.full((1, 600), 30), errors)]
    tables = build_tables(surveyed, Binning())
    assert tables.high == 100
    assert all(tables.branch_of_bin(rule, math.inf, [0, 1]).all() for rule in ("mse", "psnr"))


def test_exact_patches_leave_the_tables_finite(calibrated, tmp_path):
    save(tmp_path / "flat/a.png", np.full((66, 130, 3), 77, np.uint8))
    tables = calibrated(data=tmp_path / "flat").tables
    assert tables.quality["psnr"] == pytest.approx(np.full((4, 30), 10 * np.log10(12 * 255**2)))
    assert tables.default_eta == {"mse": 0, "psnr": 0}


def test_a_model_keeps_its_weights_record_and_layout(calibrated, checkpoint, tmp_path):
    first = calibrated("--bins", 9, "--operator", "sobel", "--patch", 16)
    again = calibrated("--bins", 5, source=tmp_path / "model.safetensors")
    assert (again.tables.bins[2], again.tables.operator, again.patch) == (5, "sobel", 16)
    assert again.training == first.training and again.training["recipe"]["steps"] == 80
    assert str(checkpoint.parent) not in json.dumps(again.training)
    for name, weight in Checkpoint.load(checkpoint).weights.items():
        assert np.array_equal(again.weights[name], weight)


def test_damage_is_seeded_and_follows_the_training(calibrated, checkpoint, tmp_path):
    lossy = tmp_path / "lossy.safetensors"
    replace(Checkpoint.load(checkpoint), settings={"degrade": True}).save(lossy)
    asked, followed = calibrated("--damage=light"), calibrated(source=lossy)
    other, clean = (
        calibrated("--damage=light", "--seed", 1),
        calibrated("--damage=none", source=lossy),
    )
    asked, followed, other, clean = (
        m.tables.quality["psnr"] for m in (asked, followed, other, clean)
    )
    assert np.array_equal(asked, followed) and not np.array_equal(asked, other)
    assert asked[-1].mean() < clean[-1].mean() - 1


def test_the_tables_are_plotted(calibrated, tmp_path):
    save(tmp_path / "$^$ 猫/a.png", photograph())
    calibrated("--plot", tmp_path / "plots/tables.png", data=tmp_path / "$^$ 猫")
    colours = {colour for _, colour in Image.open(tmp_path / "plots/tables.png").getcolors(2**20)}
    assert {(0x2C, 0xA0, 0x2C, 255), (0xD6, 0x27, 0x28, 255)} <= colours


def test_bad_requests_lose_nothing(capsys, checkpoint, photos, tmp_path):
    before, out = checkpoint.read_bytes(), tmp_path / "model.safetensors"
    for options, cause in (
        (("-o", checkpoint), "is a training checkpoint"),
        (("-o", tmp_path / "model.pth"), "ends in .safetensors"),
        (("-o", out, "--bins", 0), "1 to 256 bins"),
        (("-o", out, "--scale", 4), "has scale 2"),
        (("-o", out, "--plot", tmp_path / "plot.xyz"), "ends in .png"),
    ):
        assert cause in refuse(capsys, "calibrate", checkpoint, photos, *options)
    assert checkpoint.read_bytes() == before and not list(tmp_path.iterdir())


def context_of(model, photos, patch=32):
    return needed_context(model, PictureFolder(photos, model.scale), Inputs(), patch, Machine())


def test_a_shallow_network_gets_all_that_it_sees(photos):
    contexts = [context_of(random_model(name, 2), photos) for name in ("espcn", "plain-large")]
    assert contexts == [4, 14]


def test_a_context_may_be_wider_than_a_patch(photos):
    model = random_model("srresnet", 2, (4,))
    loud = replace(model, weights={name: 2 * weight for name, weight in model.weights.items()})
    assert 8 < context_of(loud, photos, 8) < receptive_radius(model.graph)


def test_the_measured_context_keeps_carns_promise_on_another_picture(photos):
    model = Upscaler(shared("arm-net", "arm-carn.pth")).model
    context = context_of(model, photos)
    assert 7 <= context <= 9
    picture = np.random.default_rng(1).integers(2, size=(96, 96, 3), dtype=np.uint8) * 255
    whole = Upscaler(model, backend="torch")(picture, branch=-1)
    cut = with_blank_tables(replace(model, context=context), 32, "laplacian")
    alone = Upscaler(cut, precision="fp32").run(picture, np.pad(np.full((1, 1), 3, np.uint8), 1))
    assert psnr(alone[136:248, 136:248], whole[136:248, 136:248]) > 65


def test_a_model_made_for_looks_is_held_against_its_own_result(calibrated, photos, tmp_path):
    plain = Upscaler("plain", 2).model
    loud = plain.weights | {"last.weight": 3 * plain.weights["last.weight"]}
    source = tmp_path / "foreign.safetensors"
    Model(backbone_graph("plain", 2, (32,)), loud, plain.context).save(source)
    by_truth = calibrated("--target", "truth", "--patch", 16, source=source)
    model = calibrated("--patch", 16, source=source)
    assert model.training["calibration"]["target"] == "widest"
    assert (np.diff(model.tables.quality["mse"], axis=0) >= 0).all()

    upscaler, small = Upscaler(model), reduce_bicubic(next(iter(PictureFolder(photos, 2))).truth, 2)
    assert Upscaler(by_truth).plan(small).cost < 0.3 < upscaler.plan(small).cost
    full = upscaler(small, branch=1)
    nearness = [psnr(upscaler(small, budget=budget), full) for budget in (0, 0.3, 0.7)]
    assert (np.diff(nearness) > 1).all() and psnr(upscaler(small), full) > 45

    tables = calibrated("--damage", "heavy", source=source).tables
    assert tables.branch_of_bin("mse", tables.default_eta["mse"], model.costs).all()


@pytest.mark.parametrize("backbone, scale", [("plain", 1), ("video", 3), ("plain", 8)])
def test_any_scale_and_grey_calibrate_and_evaluate(calibrated, capsys, tmp_path, backbone, scale):
    source = tmp_path / "foreign.safetensors"
    replace(random_model(backbone, scale, (4,)), tables=None).save(source)
    data = save(tmp_path / "data/a.png", photograph(0, 37 * scale, 41 * scale)).parent
    save(data / "tiny.png", photograph(0, 9 * scale, 9 * scale))
    model = calibrated("--patch", 8, "--plot", tmp_path / "a.svg", source=source, data=data)
    assert (model.peaks is not None) == (backbone == "video")
    words = ("--budget", 0.6, "--eta", "default", "--json", "--save", tmp_path / "sheets")
    out = succeed(capsys, "eval", data, "--model", tmp_path / "model.safetensors", *words)
    assert 0 < json.loads(out)[0]["cost"] <= 0.6
    assert (tmp_path / "sheets/a.png.sheet.png").exists()
