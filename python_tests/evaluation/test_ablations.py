"""`armcuda ablate` at a tiny size, and its shortcuts against real runs."""

import json

import numpy as np
import pytest
from PIL import Image
from training.picture_sets import picture_folder, succeed

from armcuda.calibration.machine import Machine
from armcuda.calibration.tables import distinct_etas
from armcuda.data.folders import PictureFolder
from armcuda.evaluation.ablations.bench import Bench, psnr_at
from armcuda.evaluation.ablations.routing import ablate_routing
from armcuda.models.model import Model
from armcuda.models.tables import OPERATORS
from armcuda.training.checkpoint import open_trained


def test_a_curve_is_what_calibrate_and_eval_measure(
    tmp_path, capsys, checkpoint, photos, monkeypatch
):
    # The bench does not round to int8, which would move the tables a little.
    monkeypatch.setattr("armcuda.calibration.calibrate.with_ranges", lambda model, *_: model)
    test, path = picture_folder(tmp_path / "test", 2, first=3), tmp_path / "model.safetensors"
    folders = PictureFolder(photos, 2), PictureFolder(test, 2)
    curve = Bench.of(open_trained(str(checkpoint)), *folders, OPERATORS, Machine()).curve()
    succeed(capsys, "calibrate", checkpoint, photos, "-o", path)
    etas = [f"--eta={eta}" for eta in distinct_etas(Model.load(path), "psnr")[::6]]
    rows = json.loads(
        succeed(capsys, "eval", test, "--model", path, "--rule=psnr", "--json", *etas)
    )
    assert len({row["cost"] for row in rows}) > 3
    for row in rows:
        assert np.abs(np.subtract(curve, (row["cost"], row["psnr"]))).max(1).min() < 1e-3


def test_fixed_thresholds_share_the_validation_patches_equally(checkpoint, photos, monkeypatch):
    folder, routes, point = PictureFolder(photos, 2), [], Bench.point
    bench = Bench.of(open_trained(str(checkpoint)), folder, folder, OPERATORS, Machine())
    monkeypatch.setattr(
        Bench, "point", lambda self, route: routes.append(route) or point(self, route)
    )
    results = ablate_routing(bench)
    scores = np.sort([each.scores["laplacian"] for each in bench.valid], None)
    assert np.array_equal(routes[0](scores), np.arange(4).repeat(len(scores) // 4))
    assert results.correlations["laplacian"]["PSNR"] < -0.5
    assert results.prediction_error[100] < results.prediction_error[2]


def test_psnr_is_read_off_a_curve_at_equal_cost():
    assert [psnr_at([(0, 30), (0.5, 32)], cost) for cost in (0.25, 0.9)] == [31, 32]


def test_the_command_runs_every_ablation_and_repeats(tmp_path, capsys, checkpoint):
    data, valid, test = (picture_folder(tmp_path / f"set{n}", 1, first=n) for n in range(3))
    words = ("ablate", data, "--valid", valid, "--test", test, "--model", checkpoint)
    words += ("--steps", 6, "--batch", 2, "--patch", 8)
    out = succeed(capsys, *words, "-o", tmp_path / "a")
    assert all(word in out for word in ("thresholds", "prewitt", "rho", "subnets", "next seed"))
    for name in ("routing-1.png", "training.png"):
        assert Image.open(tmp_path / "a" / name).width > 400

    results = json.loads((tmp_path / "a/results.json").read_text())
    subnets, powers = results["training"]["subnets"], results["training"]["powers"]
    assert [len(run["widths"]) for run in subnets.values()] == [1, 2, 3, 5]
    assert list(powers) == ["0", "1", "2", "3"]
    assert powers["0"]["steps_per_width"][-1] < powers["3"]["steps_per_width"][-1]
    assert results["training"]["other_seed"]["curve"] != powers["2"]["curve"]
    assert results["routing"][0]["single_branches"][-1][0] == pytest.approx(1)

    rivals = results["rivals"]
    espcn, srcnn = rivals["networks"]["ESPCN"], rivals["networks"]["SRCNN"]
    assert srcnn["weights"] == pytest.approx(espcn["weights"], rel=0.02)
    assert srcnn["multiply_adds"] == pytest.approx(4 * espcn["multiply_adds"], rel=0.03)
    assert sum(rivals["classified_counts"]) == 2 * 3  # the test picture's patches
    assert rivals["weights"]["separate, with tables"] > rivals["weights"]["supernet, with tables"]
    assert "ClassSR" in out and "SRCNN" in out

    succeed(capsys, *words, "--only", "rivals", "-o", tmp_path / "b")
    again = json.loads((tmp_path / "b/results.json").read_text())
    assert again["rivals"] == rivals and "training" not in again
