"""Each option is declared once, and reaches every interface from there."""

import numpy as np
import pytest
from PIL import Image
from support import patchy_image

import armcuda
from armcuda.cli.main import main
from armcuda.files.settings import Settings
from armcuda.options import FILE_OPTIONS, flag_of


def test_the_command_lists_every_option(capsys):
    with pytest.raises(SystemExit):
        main(["upscale", "--help"])
    printed = capsys.readouterr().out.split()
    assert all(flag_of(name) in printed for name in FILE_OPTIONS)


def test_whatever_changes_a_result_changes_its_key():
    changes = [{}, {"strength": 0.5}, {"wrap": True}, {"precision": "fp32"}, {"strip": True}]
    changes += [{"fields": "telecine"}, {"filter": "hflip"}, {"preset": "slow"}, {"scale": 2}]
    changes += [{"size": size} for size in ("1920x1080", "x1080", "1080x", "1080p")]
    changes += [{"model": "plain"}, {"model": "restore"}, {"model": "nearest"}, {"eta": 2}]
    changes += [{"budget": 2}, {"branch": 2}, {"start": 2}, {"duration": 2}]
    assert len({Settings(**each).key(video=True) for each in changes}) == len(changes)


def test_what_leaves_a_result_alone_leaves_its_key():
    same = [{"eta": 2}, {"eta": 2.0, "threads": 1, "max_pixels": 99, "crf": 3, "strength": 1}]
    same += [{"eta": np.float64(2), "scale": 4.0}]
    assert len({Settings(**each).key(video=False) for each in same}) == 1


@pytest.mark.parametrize(
    "options",
    [{"strength": 2}, {"strength": True}, {"threads": 1.5}, {"rule": "x"}, {"max_pixels": 0}],
)
def test_a_bad_value_is_refused_by_name_everywhere(options):
    (name,) = options
    with pytest.raises(ValueError, match=f"^{name} must be"):
        armcuda.Upscaler(**options)
    with pytest.raises(ValueError, match=f"^{name} must be"):
        armcuda.upscale_file("a.png", **options)


def test_max_pixels_limits_the_result_and_the_input(tmp_path):
    Image.fromarray(patchy_image(10, 20)).save(source := tmp_path / "a.png")
    assert Image.open(armcuda.upscale_file(source, scale=2, max_pixels=800)).size == (40, 20)
    with pytest.raises(ValueError, match="would be 40x20, beyond the 799 pixels"):
        armcuda.upscale_file(source, tmp_path / "b.png", scale=2, max_pixels=799)
    with pytest.raises(ValueError, match="it is 20x10, beyond the 199 pixels"):
        armcuda.upscale(patchy_image(10, 20), size="4x", max_pixels=199)


def test_upscale_refuses_a_second_model(capsys):
    assert main(["upscale", "a.png", "--model", "plain", "--model", "restore"]) == 1
    assert "one --model" in capsys.readouterr().err
