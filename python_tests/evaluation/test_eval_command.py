"""`armcuda eval`, against figures worked out here."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2ycbcr
from skimage.metrics import structural_similarity
from support import psnr, random_model
from training.picture_sets import photograph, refuse, save, succeed

from armcuda import Upscaler
from armcuda.calibration.machine import Machine
from armcuda.data.codecs import compress_jpeg
from armcuda.data.folders import PictureFolder
from armcuda.data.reduction import reduce_bicubic
from armcuda.evaluation.protocols import PaperPatches
from armcuda.networks.costs import paper_flops
from armcuda.routing.dial import Dial


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    random_model("plain", 2, (4, 8, 12)).save(path)
    return path


def evaluate(capsys, *words):
    def no_constants(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(succeed(capsys, "eval", *words, "--json"), parse_constant=no_constants)


def test_json_has_each_setting_asked_for_with_true_figures(capsys, photos, model):
    dials = [("budget", 0.3), ("eta", "inf"), ("branch", -1), ("eta", 0.7)]
    words = [word for name, value in dials for word in (f"--{name}", value)]
    rows = evaluate(capsys, photos, "--model", model, "--rule", "psnr", *words)
    upscaler = Upscaler(model, rule="psnr")
    flops = [paper_flops(upscaler.model.graph, branch) for branch in range(4)]
    for row, (name, value) in zip(rows, dials, strict=True):
        assert row[name] == value and row["rule"] == "psnr"
        dial = {name: float(value) if name == "eta" else value}
        for image, example in zip(row["images"], PictureFolder(photos, 2), strict=True):
            small = reduce_bicubic(example.truth, 2)
            pair = upscaler(small, **dial)[2:-2, 2:-2], example.truth[2:-2, 2:-2]
            planes = [rgb2ycbcr(each)[:, :, 0] for each in pair]
            plan = upscaler.plan(small, **dial)
            ssim = structural_similarity(
                *planes, data_range=255, gaussian_weights=True, use_sample_covariance=False
            )
            assert image["name"] == example.name and image["ms"] > 0
            assert image["counts"] == np.bincount(plan.branches.ravel(), minlength=4).tolist()
            assert [image[key] for key in ("psnr", "psnr_y", "ssim_y", "cost")] == pytest.approx(
                [psnr(*pair), psnr(*planes), ssim, plan.cost], abs=1e-4
            )
        for key in ("psnr", "psnr_y", "ssim_y", "cost", "ms"):
            assert row[key] == pytest.approx(np.mean([image[key] for image in row["images"]]))
        assert row["counts"] == np.sum([image["counts"] for image in row["images"]], 0).tolist()
        assert row["flops"] == pytest.approx(np.average(flops, weights=row["counts"]))


def test_without_options_it_measures_the_default_model_at_its_default_eta(capsys, photos):
    (row,) = evaluate(capsys, photos)
    assert (row["rule"], row["eta"]) == ("mse", Upscaler().model.tables.default_eta["mse"])


def test_the_table_has_bicubic_and_the_widest_beside(capsys, photos, model):
    out = succeed(capsys, "eval", photos, "--model", model, "--eta", "default", "--each")
    summary, gains = (part.splitlines() for part in out.split("\n\n"))
    assert [line[:7].strip() for line in summary[2:]] == ["bicubic", "eta 4", "widest"]
    base, widest = evaluate(capsys, photos, "--model", model, "--branch", 0, "--branch", 3)
    assert summary[-1].split()[1] == f"{widest['psnr']:.3f}"
    wanted = [a["psnr"] - b["psnr"] for a, b in zip(widest["images"], base["images"], strict=True)]
    assert [float(line.split()[-1]) for line in gains[1:]] == pytest.approx(
        [*wanted, np.median(wanted), min(wanted)], abs=1e-3
    )


def test_each_of_several_models_is_reported(capsys, model, tmp_path):
    save(tmp_path / "data/a.png", photograph())
    words = (tmp_path / "data", "--branch", 1)
    both = (*words, "--model", model, "--model", "plain")
    alone = [evaluate(capsys, *words, "--model", each)[0]["psnr"] for each in (model, "plain")]
    rows = [(row["model"], row["psnr"]) for row in evaluate(capsys, *both)]
    assert rows == [(str(model), alone[0]), ("plain", alone[1])]
    out = succeed(capsys, "eval", *both, "--plot", tmp_path / "p.svg", "--save", tmp_path / "s")
    assert "model.safetensors x2 on" in out and "plain x4 on" in out
    for name in ("p-1.svg", "p-2.svg", "s/model-1/a.png.sheet.png", "s/model-2/a.png.sheet.png"):
        assert (tmp_path / name).is_file()


def test_names_stay_text_in_tables_and_plots(capsys, model, tmp_path):
    folder = tmp_path / "$\\frac$ <b>\x07"
    save(folder / "a\x1b[31m\n.png", photograph())
    words = ["--eta", "1", "--eta", "9", "--budget", "0.5", "--each", "--plot"]
    out = succeed(capsys, "eval", folder, "--model", model, *words, tmp_path / "plot.svg")
    assert r"a\x1b[31m\n.png" in out and out.replace("\n", "").isprintable()
    plot = (tmp_path / "plot.svg").read_text()
    assert r"$\frac$ &lt;b&gt;\x07" in plot and "budget 0.5" in plot


def test_paired_and_jpeg_inputs_are_what_is_run(capsys, model, tmp_path):
    truth = photograph()
    small = truth[::2, ::2]
    save(tmp_path / "HR/a.png", truth)
    save(tmp_path / "LR_nearest/X2/ax2.png", small)
    Image.fromarray(small).save(file := io.BytesIO(), "JPEG", quality=60)
    for options, given in (((), small), (("--jpeg", 60), np.asarray(Image.open(file)))):
        (row,) = evaluate(capsys, tmp_path, "--model", model, "--branch", 0, *options)
        result = Upscaler(model)(given, branch=0)
        assert row["psnr"] == pytest.approx(psnr(result[2:-2, 2:-2], truth[2:-2, 2:-2]))


def test_damage_is_seeded_for_each_picture_alone(capsys, model, tmp_path):
    def last_picture(*options):
        (row,) = evaluate(capsys, tmp_path, "--model", model, "--branch", 0, *options)
        return row["images"][-1]["psnr"]

    save(tmp_path / "b.png", photograph())
    alone = last_picture("--damage=light")
    save(tmp_path / "a.png", photograph(1))
    assert alone == last_picture("--damage=light") != last_picture("--damage=light", "--seed", 1)
    assert alone < last_picture() - 0.5


def test_the_papers_protocol_averages_patches_run_alone(model):
    upscaler, small = Upscaler(model), photograph(0, 70, 99)
    run = PaperPatches(upscaler.model, None, Machine()).run(small, Dial(branch=2))
    layers = np.full((6, 120, 176, 3), np.nan)
    for layer, (y, x) in zip(layers, [(y, x) for y in (0, 28) for x in (0, 28, 56)], strict=True):
        patch = small[y : y + 32, x : x + 32].copy()
        layer[2 * y : 2 * y + 64, 2 * x : 2 * x + 64] = upscaler(patch, branch=2)
    assert np.abs(run.result - np.nanmean(layers, 0)).max() <= 0.5
    assert run.cost == pytest.approx(upscaler.model.costs[2] * 6 * 32**2 / (60 * 88))


def test_a_checkpoint_runs_by_branch_only(capsys, photos, checkpoint):
    base, widest = evaluate(capsys, photos, "--model", checkpoint, "--branch", 0, "--branch", -1)
    assert widest["psnr"] > base["psnr"]
    assert evaluate(capsys, photos, "--model", checkpoint)[0]["psnr"] == widest["psnr"]
    assert "armcuda calibrate" in refuse(capsys, "eval", photos, "--model", checkpoint, "--eta", 1)


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--branch 4", "branch must be 0 to 3"),
        ("--branch 4 --protocol paper", "branch must be 0 to 3"),
        ("--budget 0.5 --protocol paper", "has no budget"),
        ("--jpeg 0", "from 1 to 100"),
        ("--scale 3", "has scale 2"),
    ],
)
def test_bad_options_name_their_cause(capsys, photos, model, options, cause):
    assert cause in refuse(capsys, "eval", photos, "--model", model, *options.split())


def test_a_sheet_shows_lanczos_each_width_the_teacher_and_the_truth(capsys, model, tmp_path):
    truth = photograph(0, 60, 60)
    save(tmp_path / "data/deep/a.png", truth)
    options = ("--model", model, "--teacher", model, "--jpeg", 50, "--save", tmp_path / "sheets")
    succeed(capsys, "eval", tmp_path / "data", *options)
    sheet = np.asarray(Image.open(tmp_path / "sheets/deep/a.png.sheet.png"))[-60:]
    small, upscaler = compress_jpeg(reduce_bicubic(truth, 2), 50), Upscaler(model)
    lanczos = Image.fromarray(small).resize((60, 60), Image.Resampling.LANCZOS)
    widths = [upscaler(small, branch=branch) for branch in (1, 2, 3)]
    columns = [lanczos, *widths, upscaler(small), widths[-1], truth]
    assert sheet.shape[1] == 64 * len(columns) - 4
    for index, wanted in enumerate(columns):
        assert np.array_equal(sheet[:, 64 * index :][:, :60], wanted)


def test_no_output_replaces_an_input(capsys, model, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out.safetensors"
    pictures = [save(data / name, photograph()) for name in ("a.png", "a.png.sheet.png")]
    before = [path.read_bytes() for path in pictures]
    for words in (
        ("calibrate", model, data, "-o", out, "--plot", tmp_path / "new/../data/a.png"),
        ("calibrate", "plain", data, "--teacher", model, "-o", model),
        ("eval", data, "--model", model, "--plot", pictures[0]),
        ("eval", data, "--model", model, "--save", data),
    ):
        assert "is an input" in refuse(capsys, *words)
    assert [path.read_bytes() for path in pictures] == before and not out.exists()
