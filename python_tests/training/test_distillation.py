"""`--teacher`: in training, in calibration and in evaluation."""

import json
from dataclasses import replace

import numpy as np
import pytest
from guests.guest_networks import Enlarger, export
from PIL import Image
from support import largest_difference, psnr, random_model
from training.picture_sets import photograph, picture_folder, refuse, succeed

from armcuda import Upscaler
from armcuda.data.folders import PictureFolder
from armcuda.data.reduction import reduce_bicubic
from armcuda.data.teacher import Teacher
from armcuda.models.model import Model
from armcuda.training import run
from armcuda.training.trainer import Trainer


@pytest.fixture
def teacher(tmp_path):
    """It exaggerates detail, so that to copy it is to move away from the truth."""
    model = Upscaler("plain", 2).model
    loud = model.weights | {"last.weight": 4 * model.weights["last.weight"]}
    replace(model, weights=loud).save(tmp_path / "loud.safetensors")
    return tmp_path / "loud.safetensors"


@pytest.fixture
def train(tmp_path, teacher, monkeypatch):
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)
    data, valid = picture_folder(tmp_path / "data"), picture_folder(tmp_path / "valid", 1, first=3)
    small = ("--backbone", "plain", "--batch", 4, "--patch", 16, "--widths", "4,8")
    return "train", data, "--valid", valid, "--teacher", teacher, *small


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_the_target_has_the_truths_colour_and_its_share_at_any_scale(teacher, scale):
    truth = photograph(0, 21 * scale, 17 * scale)
    small, upscaler = reduce_bicubic(truth // 8 * 7, scale), Upscaler(teacher)
    result = np.asarray(Image.fromarray(upscaler(small, branch=-1)).resize(truth.shape[1::-1]))
    result = result + truth.mean((0, 1)) - result.mean((0, 1))
    for severity, share in ((1, 0.25), (0.4, 0.46), (0, 0.6)):
        target = Teacher("loud", upscaler, 0.25, 0.6).target(small, truth, severity)
        assert (
            largest_difference(target, (share * truth + (1 - share) * result).clip(0, 255)) <= 0.501
        )


def test_a_student_moves_towards_its_teacher(train, teacher, tmp_path, capsys):
    options = ("--steps", 120, "--truth-share", 0, "--damage", "none", "--graphics", 0)
    assert "against the teacher" in succeed(capsys, *train, *options, "-o", tmp_path / "run")
    student, truth = Upscaler(tmp_path / "run/model.safetensors"), photograph(7)
    record = student.model.training
    assert (record["teacher"], record["truth_share"]) == ("loud", 0)
    assert record["recipe"]["name"] == "distil" and str(tmp_path) not in json.dumps(record)
    small = reduce_bicubic(truth, 2)
    wanted, bicubic, learned = (
        Upscaler(teacher)(small, branch=-1),
        student(small, branch=0),
        student(small),
    )
    assert psnr(learned, wanted) > psnr(bicubic, wanted) + 1
    assert psnr(learned, truth) < psnr(bicubic, truth)


def test_it_resumes_exactly_and_only_with_the_same_target(
    train, teacher, tmp_path, capsys, monkeypatch
):
    words = (*train, "--steps", 6, "--save-every", 2, "--truth-share", 0.4)
    succeed(capsys, *words, "-o", tmp_path / "whole")
    step = Trainer.step
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self: step(self) if self.steps_done < 3 else int("x"))
        refuse(capsys, *words, "-o", tmp_path / "broken")
    assert "step 2:" not in succeed(capsys, *words, "-o", tmp_path / "broken")
    whole, broken = (tmp_path / name / "model.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()

    again = tmp_path / "again.safetensors"
    succeed(capsys, "calibrate", whole, tmp_path / "valid", "--teacher", teacher, "-o", again)
    assert again.read_bytes() == whole.read_bytes()
    assert Model.load(again).training["calibration"]["damage"] == "heavy"

    words += ("-o", tmp_path / "broken")
    assert "truth_share was 0.4, now 0.5" in refuse(capsys, *words, "--truth-share", 0.5)
    random_model("plain", 2).save(teacher)
    assert "teacher_checksum was" in refuse(capsys, *words)


def test_eval_measures_against_the_teacher(teacher, tmp_path, capsys):
    photos = picture_folder(tmp_path / "photos", 1)
    options = ("--scale", 2, "--teacher", teacher, "--truth-share", 0, "--branch", 1, "--json")
    (row,) = json.loads(succeed(capsys, "eval", photos, *options))
    (example,) = PictureFolder(photos, 2)
    small = reduce_bicubic(example.truth, 2)
    ours, theirs = Upscaler("plain", 2)(small, branch=1), Upscaler(teacher)(small, branch=-1)
    assert row["psnr"] == pytest.approx(psnr(ours[2:-2, 2:-2], theirs[2:-2, 2:-2]), abs=0.05)


def test_crops_of_one_pixel_can_be_taught(train, tmp_path, capsys):
    out = succeed(
        capsys, *train, "--patch", 1, "--screentone", 0.2, "--steps", 3, "-o", tmp_path / "run"
    )
    assert "step 3: loss 0." in out


def test_a_guest_teaches_and_is_calibrated_and_evaluated(train, tmp_path, capsys):
    guest, valid = export(Enlarger(pools=True), tmp_path / "guest.onnx"), tmp_path / "valid"
    words = (*train, "--teacher", guest, "--backend", "onnx", "--steps", 2)
    succeed(capsys, *words, "-o", tmp_path / "run")
    assert Model.load(tmp_path / "run/model.safetensors").training["teacher"] == "guest"
    assert "no graph" in refuse(capsys, *words, "--start-from", guest, "-o", tmp_path / "other")

    routed = tmp_path / "routed.safetensors"
    succeed(capsys, "calibrate", guest, valid, "-o", routed, "--plot", tmp_path / "tables.svg")
    dials = ("--eta", 0, "--eta", "inf", "--teacher", guest, "--truth-share", 0, "--json")
    cheap, full = json.loads(succeed(capsys, "eval", valid, "--model", routed, *dials))
    assert cheap["cost"] == 0 < full["cost"] and cheap["psnr"] < full["psnr"]


def test_bad_shares_are_refused(train, tmp_path, capsys):
    assert "from 0 to 1" in refuse(capsys, *train, "-o", tmp_path / "run", "--truth-share", 2)
    assert "needs --teacher" in refuse(capsys, "eval", tmp_path / "valid", "--truth-share", 0)
