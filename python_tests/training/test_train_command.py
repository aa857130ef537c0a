"""`armcuda train`, from a folder to a model that opens."""

import json
import re
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file
from support import ROOT, largest_difference, random_model
from training.picture_sets import command, photograph, picture_folder, refuse, save, succeed

from armcuda import Upscaler
from armcuda.atomic import sole_use_of
from armcuda.data.inputs import Inputs
from armcuda.models.model import Model
from armcuda.training import run
from armcuda.training.checkpoint import Checkpoint
from armcuda.training.crops import CropSource
from armcuda.training.recipes import FILM
from armcuda.training.trainer import Trainer


@pytest.fixture
def train(tmp_path, monkeypatch):
    """The words of a tiny run. It draws no curves, which take longer than its steps."""
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)
    data, valid = picture_folder(tmp_path / "data"), picture_folder(tmp_path / "valid", 1, first=3)
    small = ("--steps", 4, "--batch", 2, "--patch", 12, "--widths", "4,8")
    return "train", data, "--valid", valid, "-o", tmp_path / "run", *small


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_runs_natively(path):
    picture = photograph(5, 21, 35)
    native, reference = Upscaler(path), Upscaler(path, backend="torch")
    assert native(picture).shape == (21 * native.scale, 35 * native.scale, 3)
    assert largest_difference(native(picture, branch=-1), reference(picture, branch=-1)) <= 1


def test_sequences_are_cut_from_clips_too(train, tmp_path, capsys):
    (clips := tmp_path / "clips").mkdir()
    words = (*train, "--backbone", "video", "--scale", 2, "--recipe", "film", "--clips", clips)
    assert "needs --damage sequences" in refuse(capsys, *words)
    words += ("--damage", "sequences")
    assert "holds no video of 16 frames" in refuse(capsys, *words)
    with av.open(clips / "fade.mkv", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=40, height=30)
        for level in range(0, 200, 10):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((30, 40, 3), level, "u1")))
            )
        container.mux(stream.encode())
    inputs, recipe = Inputs("sequences", grey=True), replace(FILM, patch=8)
    pictures = inputs.folder(tmp_path / "data", 2)
    with closing(CropSource(pictures, recipe, inputs, tmp_path, clips)) as crops:
        shots = [crops.crop(np.random.default_rng(seed)) for seed in range(30)]
    levels = np.array([[pair.target.mean() for pair in shot] for shot in shots])
    assert 1 < (np.abs(levels - np.arange(0, 160, 10)).max(1) < 2).sum() < 15
    succeed(capsys, *words)
    assert Model.load(tmp_path / "run/model.safetensors").training["damage"] == "sequences"


def test_a_short_run_learns_and_leaves_all_that_it_should(tmp_path, capsys):
    data = picture_folder(tmp_path / "data", 6)
    valid, folder = picture_folder(tmp_path / "valid", 2, first=6), tmp_path / "new/run"
    (data / "broken.png").write_text("not a picture")
    options = [
        "--scale",
        "2",
        "--steps",
        "100",
        "--batch",
        "4",
        "--patch",
        "16",
        "--widths",
        "12",
        "6",
    ]
    status, out, err = command(capsys, "train", data, "--valid", valid, "-o", folder, *options)
    assert status == 0 and "broken.png" in err and "100/100" in err
    assert re.search(r"step 50: loss .*bicubic .*width 6 .*width 12 ", out)
    assert set(contents(folder)) == {"checkpoint.safetensors", "curves.png", "model.safetensors"}
    assert Image.open(folder / "curves.png").width > 400
    bicubic, *widths = Checkpoint.load(folder / "checkpoint.safetensors").history[-1]["psnr"]
    assert min(widths) > bicubic + 0.2

    model = Model.load(folder / "model.safetensors")
    assert set(model.tables.quality) == {"mse", "psnr"} and model.context == 8
    assert model.training["recipe"]["name"] == "fast" and model.training["pictures"] == 6
    assert str(tmp_path) not in json.dumps(model.training)
    assert_runs_natively(folder / "model.safetensors")


@pytest.mark.parametrize(
    "backbone, scale", [("fsrcnn", 3), ("espcn", 2), ("carn", 4), ("carn", 3), ("srresnet", 2)]
)
def test_the_other_backbones_train_by_the_papers_recipe(train, tmp_path, capsys, backbone, scale):
    succeed(capsys, *train, "--backbone", backbone, "--scale", scale)
    path = tmp_path / "run/model.safetensors"
    assert Model.load(path).training["recipe"]["name"] == "paper"
    assert_runs_natively(path)


@pytest.mark.parametrize("backbone, scale", [("video", 2), ("restore", 1), ("span", 3)])
def test_grey_x1_and_gated_backbones_train_in_bf16(train, tmp_path, capsys, backbone, scale):
    options = ("--recipe", "refine", "--damage", "video", "--precision", "bf16")
    succeed(capsys, *train, "--backbone", backbone, "--scale", scale, *options)
    assert_runs_natively(tmp_path / "run/model.safetensors")


def test_the_manuals_own_backbone_trains_and_runs_without_its_file(train, tmp_path, capsys):
    manual = (ROOT / "docs/training.md").read_text("utf-8")
    source = tmp_path / "mine.py"
    source.write_text(re.search(r"```python\n(# mine.py.*?)```", manual, re.DOTALL)[1])
    succeed(capsys, *train, "--backbone", f"{source}:residual", "--scale", 3)
    source.write_text(source.read_text().replace('"prelu"', '"tanh"'))
    assert "layers have changed" in refuse(
        capsys, *train, "--backbone", f"{source}:residual", "--scale", 3
    )
    source.write_text("def residual(net): pass")
    assert "positional argument" in refuse(capsys, *train, "--backbone", f"{source}:residual")
    source.unlink()
    assert str(tmp_path).encode() not in (tmp_path / "run/model.safetensors").read_bytes()
    assert_runs_natively(tmp_path / "run/model.safetensors")


def test_the_seed_decides_the_result(train, tmp_path, capsys):
    weights = []
    for name, options in (("a", (1,)), ("b", (1, "--save-every", 1)), ("c", (2,))):
        succeed(capsys, *train, "-o", tmp_path / name, "--seed", *options)
        weights.append(Model.load(tmp_path / name / "model.safetensors").weights["last.weight"])
    assert np.array_equal(weights[0], weights[1]) and not np.array_equal(weights[0], weights[2])


def test_degrade_reaches_training_and_calibration_on_a_paired_folder(train, tmp_path, capsys):
    paired = tmp_path / "paired"
    save(paired / "HR/a.png", photograph())
    save(paired / "LR/X4/ax4.png", photograph()[::4, ::4])
    models = []
    for name, options in (("given", ()), ("degraded", ("--damage=light",))):
        succeed(capsys, "train", paired, *train[2:], "-o", tmp_path / name, *options)
        models.append(Model.load(tmp_path / name / "model.safetensors"))
    assert not np.array_equal(*(model.weights["last.weight"] for model in models))
    assert [model.training["calibration"]["inputs"] for model in models] == [1, 8]


@pytest.mark.parametrize("file", ["checkpoint.safetensors", "model.safetensors"])
def test_start_from_a_file(train, tmp_path, capsys, file):
    succeed(capsys, *train)
    options = ("--scale", 2, "--rate", 1e-9, "--seed", 5, "--start-from", tmp_path / "run" / file)
    succeed(capsys, *train, "-o", tmp_path / "next", *options)
    first, second = (Model.load(tmp_path / name / "model.safetensors") for name in ("run", "next"))
    assert (
        largest_difference(first.weights["inner2.weight"], second.weights["inner2.weight"]) < 1e-6
    )
    assert second.training["start_from"] == "run"


@pytest.mark.parametrize("name", ["plain", "plain-x4"])
def test_start_from_a_shipped_name(train, tmp_path, capsys, name):
    succeed(capsys, *train, "--rate", 1e-9, "--start-from", name)
    model, shipped = Model.load(tmp_path / "run/model.safetensors"), Upscaler("plain", 4).model
    given = shipped.weights["first.weight"][:8]
    assert largest_difference(model.weights["first.weight"], given) < 1e-6
    assert model.training["start_from"] == "plain-x4"


def test_a_finished_run_is_left_alone_and_other_settings_lose_nothing(train, tmp_path, capsys):
    succeed(capsys, *train)
    before = contents(tmp_path / "run")
    assert "is finished" in succeed(capsys, *train)
    for *options, cause in (
        ("--steps", 9, "steps was 4, now 9"),
        ("--seed", 1, "seed was 0, now 1"),
        ("--widths", 4, "widths was (4, 8), now (4,)"),
        ("--damage=light", "damage was none, now light"),
        ("--precision", "bf16", "precision was fp32, now bf16"),
    ):
        assert cause in refuse(capsys, *train, *options)
    save(tmp_path / "data/0.png", photograph(9))
    assert "data_checksum was" in refuse(capsys, *train)
    save(tmp_path / "data/0.png", photograph(0))
    assert contents(tmp_path / "run") == before

    random_model(widths=(4, 8)).save(tmp_path / "run/model.safetensors")
    succeed(capsys, *train)
    assert contents(tmp_path / "run") == before, "a model of other weights is not the result"

    (tmp_path / "run/checkpoint.safetensors").unlink()
    assert "no checkpoint to resume" in refuse(capsys, *train)


def test_a_damaged_or_newer_checkpoint_is_named_and_kept(train, tmp_path, capsys):
    succeed(capsys, *train)
    path = tmp_path / "run/checkpoint.safetensors"
    good, newer = Checkpoint.load(path), {"kind": "checkpoint", "format_version": 99}
    for spoil, cause in (
        (lambda: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda: replace(good, weights={}).save(path), "damaged"),
        (lambda: replace(good, optimizer={}).save(path), "damaged"),
        (lambda: save_file({}, path, {"armcuda": json.dumps(newer)}), "format version 99"),
    ):
        spoil()
        before = path.read_bytes()
        assert cause in refuse(capsys, *train) and path.read_bytes() == before


@pytest.mark.parametrize("spoiled_step", [3, 4])
def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(
    train, tmp_path, capsys, monkeypatch, spoiled_step
):
    real_step = Trainer.step

    def step(trainer):
        loss = real_step(trainer)
        if trainer.steps_done == spoiled_step:
            for weight in trainer.supernet.parameters():
                weight.data *= 1e20
        return loss

    monkeypatch.setattr(Trainer, "step", step)
    message = refuse(capsys, *train, "--save-every", 2)
    assert f"not finite at step {spoiled_step + 1}" in message and "last good checkpoint" in message
    assert Checkpoint.load(tmp_path / "run/checkpoint.safetensors").steps_done == 2
    assert not (tmp_path / "run/model.safetensors").exists()


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--steps 0", "steps must be positive"),
        ("--rate nan", "rate must be positive"),
        ("--seed -1", "seed must be 0 or more"),
        ("--save-every 0", "must be positive"),
        ("--threads 0", "--threads must be"),
        ("--patch 200", "no usable picture"),
        ("--backbone resnet", "unknown backbone"),
        ("--backbone carn --widths 6", "groups"),
        ("--device tpu", "cpu, cuda or cuda:N"),
        ("--start-from nothing", "no model nothing"),
        ("--valid empty", "holds no pictures"),
        ("--rate 1e30", "not finite"),
    ],
)
def test_bad_options_name_their_cause(train, tmp_path, capsys, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    assert cause in refuse(capsys, *train, *options.split())
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named_before_any_work(train, tmp_path, capsys):
    assert "CUDA" in refuse(capsys, *train, "--device", "cuda")
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("options", [(), ("--precision", "fp16")])
def test_training_on_a_gpu_is_mixed_and_repeats(train, tmp_path, capsys, options):
    for name in "ab":
        succeed(capsys, *train, "-o", tmp_path / name, "--device", "cuda", *options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert Model.load(tmp_path / "a/model.safetensors").training["precision"] != "fp32"


def test_two_runs_cannot_share_a_folder(train, tmp_path, capsys):
    with sole_use_of(tmp_path / "run"):
        assert "another run is writing" in refuse(capsys, *train)
    assert not contents(tmp_path / "run")


def test_a_full_disk_is_named(train, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        message = refuse(capsys, *train)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "too large" in message and str(tmp_path / "run") in message


def test_a_run_begun_by_version_0_1_0_resumes(train, tmp_path, capsys):
    """It stopped after 2 of its 4 steps, on the pictures that `train` makes."""
    path = tmp_path / "run/checkpoint.safetensors"
    path.parent.mkdir()
    path.write_bytes((ROOT / "python_tests/training/checkpoint-0.1.0.safetensors").read_bytes())
    old = Checkpoint.load(path)
    out = succeed(capsys, *train, "--scale", 2, "--damage=light")
    new = Checkpoint.load(path)
    assert (old.steps_done, new.steps_done, new.history[0]) == (2, 4, old.history[0])
    assert 0 < largest_difference(old.weights["last.weight"], new.weights["last.weight"]) < 0.01
    assert "step 4:" in out
    assert_runs_natively(tmp_path / "run/model.safetensors")
