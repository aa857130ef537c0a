"""State dicts of architectures that only spandrel knows."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from guest_networks import picture, whole
from skimage import data
from support import largest_difference, psnr, shared, staircase_tables

from armcuda import Upscaler
from armcuda.models.catalogue import open_model

spandrel = pytest.importorskip("spandrel", reason="needs the spandrel extra")
pytestmark = pytest.mark.filterwarnings("ignore")


def swinir(**options):
    """Untrained, so its result is no enlargement, but it is what spandrel must give."""
    torch.manual_seed(0)
    sizes = {"img_size": 16, "embed_dim": 12, "depths": [2], "num_heads": [2], "window_size": 8}
    network = spandrel.architectures.SwinIR.SwinIR
    return network(**sizes, upscale=2, upsampler="pixelshuffledirect", **options).state_dict()


def test_a_transformer_runs_is_saved_and_pickles(tmp_path, small_tiles):
    torch.save({"params_ema": swinir()}, path := tmp_path / "4x_named_wrongly.pth")
    pixels, numbers = picture(37, 150), torch.get_rng_state()
    upscaler = Upscaler(path)
    assert torch.equal(torch.get_rng_state(), numbers)
    assert upscaler.runner.describe().endswith("x2 (SwinIR on spandrel)")
    result = upscaler(pixels)
    assert (
        largest_difference(result, whole(spandrel.ModelLoader().load_from_file(path), pixels))
        < 0.01
    )
    upscaler.model.with_tables(staircase_tables(2)).save(saved := tmp_path / "saved.safetensors")
    again = pickle.loads(pickle.dumps(Upscaler(saved)))
    assert np.array_equal(again(pixels, branch=1), result)
    assert again(pixels[:1, :2], branch=1).shape == (2, 4, 3)


def test_grey_in_half_precision(tmp_path):
    state = {k: t.bfloat16() if t.is_floating_point() else t for k, t in swinir(in_chans=1).items()}
    safetensors.torch.save_file(state, path := tmp_path / "model.safetensors")
    pixels, reference = picture(20, 30, 1), spandrel.ModelLoader().load_from_file(path)
    assert largest_difference(Upscaler(path)(pixels), whole(reference, pixels)) < 1e-5


@pytest.mark.parametrize(
    ("state", "complaint"),
    [
        (lambda: {"weight": torch.ones(3)}, "neither armcuda nor spandrel knows"),
        (lambda: swinir(in_chans=4), "SwinIR from 4 channels"),
        (lambda: swinir() | {"gamma": torch.ones(1)}, "spandrel cannot build it: .*gamma"),
    ],
)
def test_refusals_say_why(tmp_path, state, complaint):
    torch.save(state(), path := tmp_path / "model.pth")
    with pytest.raises(ValueError, match=f"^{path} .*{complaint}"):
        open_model(path)


@pytest.mark.parametrize(("name", "purpose"), [("GFPGAN", "FaceSR"), ("LaMa", "Inpainting")])
def test_faces_and_inpainting_are_refused_by_name(tmp_path, monkeypatch, name, purpose):
    """The real networks have 50 million weights and more, so only their descriptions are used."""
    architecture = spandrel.MAIN_REGISTRY[name].architecture
    described = SimpleNamespace(architecture=architecture, purpose=purpose, input_channels=3)
    monkeypatch.setattr(spandrel.MAIN_REGISTRY, "load", lambda _state: described)
    torch.save({"weight": torch.ones(3)}, path := tmp_path / "model.pth")
    with pytest.raises(ValueError, match=f"is refused: it is {name}, which .* is no upscaler"):
        open_model(path)


def test_craft_agrees_in_tiles(small_tiles):
    path, levels = shared("models", "team34_craft.pth"), data.astronaut()[90:121, 150:290]
    expected = whole(spandrel.ModelLoader().load_from_file(path), levels / np.float32(255))
    assert psnr(Upscaler(path)(levels), 255 * expected) >= 45
