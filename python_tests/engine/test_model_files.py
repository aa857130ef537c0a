"""Our own model files."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler
from armcuda.models.container import read_container, write_container
from armcuda.models.model import Model


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    random_model("fsrcnn", 3).save(path)
    return path


def rewrite(path, change):
    """With a checksum that fits, as another program could write it."""
    tensors, header = read_container(path, "model")
    change(header)
    write_container(path, "model", tensors, header)


def test_a_file_of_format_one_opens_whole(tmp_path):
    """Version 0.1.0 wrote the model, which has every option of a layer, and made the result."""
    folder = Path(__file__).with_name("format_one")
    model = Model.load(folder / "model.safetensors")
    assert (model.graph.widths, model.patch, model.training) == ((2, 4), 8, {"steps_done": 7})
    model.save(tmp_path / "again.safetensors")
    expected = np.asarray(Image.open(folder / "result.png"))
    for source in (model, tmp_path / "again.safetensors"):
        assert largest_difference(Upscaler(source)(patchy_image(11, 19, 8, seed=1)), expected) <= 1


def test_no_changed_bit_gives_another_model(tmp_path):
    path = tmp_path / "model.safetensors"
    random_model("espcn", 2, widths=(2,)).save(path)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for place in range(8 + int.from_bytes(content[:8], "little")):
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.integers(7)
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.safetensors"):
            Model.load(path)


def test_a_model_comes_back_whole(saved):
    model = random_model("carn", 2, widths=(4, 8), patch=24, operator="sobel")
    tables = replace(model.tables, default_eta={"mse": 2.5, "psnr": math.inf})
    replace(model, tables=tables, training={"note": "é"}).save(saved)
    loaded = Model.load(saved)
    assert (loaded.graph, loaded.context, loaded.training) == (
        model.graph,
        model.context,
        {"note": "é"},
    )
    np.testing.assert_equal(loaded.weights, model.weights)
    np.testing.assert_equal(vars(loaded.tables), vars(tables))


def test_a_file_has_its_own_scale(saved):
    assert Upscaler(saved).scale == Upscaler(str(saved), 3).scale == 3
    assert Upscaler(saved, 4)(patchy_image(5, 7)).shape == (20, 28, 3)
    with pytest.raises(FileNotFoundError, match="no model"):
        Upscaler(saved.with_stem("other"))


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_named(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"model\.safetensors is damaged"):
        Upscaler(saved)


def test_a_flipped_bit_is_found(saved):
    content = bytearray(saved.read_bytes())
    content[-1000] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        Upscaler(saved)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header: header.update(format_version=3), "upgrade armcuda"),
        (lambda header: header.update(kind="checkpoint"), "checkpoint, not a model"),
        (lambda header: header.update(context=999), "context"),
        (lambda header: header.pop("graph"), "bad description"),
        (lambda header: header["graph"]["nodes"][2].update(kernel=3), r"shrink\.weight"),
        (lambda header: header["graph"]["nodes"][2].update(source=7), "not yet made"),
        (lambda header: header["routing"].update(patch=33), "patch"),
        (lambda header: header["routing"].update(high=-1), "scores must rise"),
        (lambda header: header["routing"].update(default_eta={}), "default eta"),
    ],
)
def test_a_wrong_description_names_its_fault(saved, change, cause):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=cause):
        Upscaler(saved)


def test_another_programs_safetensors_is_refused(saved):
    safetensors.numpy.save_file({"weight": np.ones(3)}, saved)
    with pytest.raises(ValueError, match="an architecture other than"):
        Upscaler(saved, backend="native")
