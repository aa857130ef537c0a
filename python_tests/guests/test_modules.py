"""A torch module gets all that lies around a network."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guest_networks import Enlarger, Function, doubled, picture, spied, whole
from support import largest_difference
from torch import nn

import armcuda
from armcuda import Upscaler
from armcuda.models.catalogue import open_model
from armcuda.networks.graph import LUMA

NETWORK, PIXELS = Enlarger(), picture(21, 34)
EXPECTED = whole(NETWORK, PIXELS).numpy()


@pytest.fixture(scope="module")
def model():
    return open_model(NETWORK)


def test_the_model_describes_itself(model):
    assert (model.architecture, model.runtime, model.scale) == ("Enlarger", "torch", 2)
    assert model.multiply_adds(1) == 9 * (3 * 4 + 4 * 12)
    assert model.parameters == 9 * (3 * 4 + 4 * 12) + 4 + 12
    assert Upscaler(model).runner.describe() == "Enlarger x2 (on torch)"


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
def test_whole_numbers_in_bgr(model, dtype, white):
    levels = (PIXELS * white).astype(dtype)
    result = Upscaler(model, channels="bgr")(levels[:, :, ::-1])[:, :, ::-1]
    assert largest_difference(result, whole(NETWORK, levels / np.float32(white)) * white) < 0.52


def test_a_batch_of_tensors(model):
    batch = torch.tensor(PIXELS).permute(2, 0, 1).expand(2, -1, -1, -1).bfloat16()
    result = Upscaler(model)(batch)
    assert result.dtype == torch.bfloat16
    assert largest_difference(result[1].permute(1, 2, 0).float(), EXPECTED) < 0.008
    with pytest.raises(ValueError, match="no gradients"):
        Upscaler(model, backend="torch")(batch.requires_grad_())


def test_grey_and_alpha(model):
    grey = PIXELS[:, :, :1]
    as_grey = whole(NETWORK, grey.repeat(3, 2)).numpy() @ np.float32(LUMA)
    assert largest_difference(Upscaler(model)(grey[:, :, 0]), as_grey) < 1e-5
    result = Upscaler(model)(np.dstack([PIXELS, grey]))
    assert largest_difference(result, np.dstack([EXPECTED, as_grey])) < 1e-5


def test_a_grey_network_enlarges_luma_and_colour_is_interpolated():
    network, luma = Enlarger(channels=1), (PIXELS @ np.float32(LUMA))[:, :, None]
    upscaler = Upscaler(network)
    expected = upscaler(PIXELS, branch=0) + whole(network, luma).numpy() - upscaler(luma, branch=0)
    assert largest_difference(upscaler(PIXELS), expected) < 1e-5


@pytest.mark.parametrize("border", [False, True])
def test_strength_blends_with_interpolation(border):
    model = open_model(Enlarger(border=border))
    full, none = (Upscaler(model)(PIXELS, branch=branch) for branch in (1, 0))
    inside = np.s_[4:-4, 4:-4]
    result = Upscaler(model, strength=0.3)(PIXELS)
    assert largest_difference(result[inside], (0.3 * full + 0.7 * none)[inside]) < 1e-5


def test_wrap_and_any_size(model):
    tiled = whole(NETWORK, np.tile(PIXELS, (3, 3, 1)))[42:84, 68:136]
    assert largest_difference(Upscaler(model, wrap=True)(PIXELS), tiled) < 1e-5
    assert Upscaler(model, 3)(PIXELS).shape == (63, 102, 3)


def test_a_budget_and_a_stream_save_work():
    (model, shapes), frame = spied(), np.full((320, 320, 3), 100, np.uint8)
    frame[:32, :32] = picture(32, 32) * 255
    Upscaler(model)(frame, budget=0.1)
    assert 0 < sum(height * width for height, width in shapes) <= 0.12 * 320**2
    stream = Upscaler(model).stream()
    first = stream(frame)
    shapes.clear()
    assert np.array_equal(stream(frame), first) and not shapes


def test_pickles_and_threads(model):
    upscaler = pickle.loads(pickle.dumps(Upscaler(model)))
    assert upscaler.model.digest == model.digest
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(upscaler, [PIXELS] * 8):
            assert largest_difference(result, EXPECTED) < 1e-5


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_in_training_is_left_as_it_is_and_followed():
    network = nn.Sequential(Enlarger().requires_grad_(), nn.Dropout()).double()
    nn.utils.weight_norm(network[0].first)
    assert largest_difference(armcuda.upscale(PIXELS, model=network), EXPECTED) < 1e-5
    assert network.training and network[0].last.bias.dtype == torch.float64
    digest = open_model(network).digest
    network[0].last.bias.data += 0.5
    assert largest_difference(armcuda.upscale(PIXELS, model=network), EXPECTED + 0.05) < 1e-5
    assert open_model(network).digest != digest


@pytest.mark.filterwarnings("ignore")
def test_a_traced_module():
    traced = torch.jit.trace(NETWORK, torch.zeros(1, 3, 8, 8))
    assert largest_difference(Upscaler(traced)(PIXELS), EXPECTED) < 1e-5


@pytest.mark.parametrize(
    ("function", "multiple", "minimum"),
    [
        (lambda x: F.pixel_shuffle(F.pixel_unshuffle(doubled(x), 32), 32), 16, 16),
        (lambda x: F.pixel_shuffle(F.pixel_unshuffle(doubled(x), 14), 14), 7, 7),
        (lambda x: doubled(F.pad(x, [5] * 4, "reflect")[:, :, 5:-5, 5:-5]), 1, 8),
    ],
)
def test_size_rules_are_found_and_kept(function, multiple, minimum):
    upscaler = Upscaler(Function(function))
    rules = upscaler.model.guest.rules
    assert (rules.multiple, rules.minimum) == (multiple, minimum)
    for pixels in (PIXELS, PIXELS[:1, :3]):
        assert largest_difference(upscaler(pixels), pixels.repeat(2, 0).repeat(2, 1)) < 1e-6


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: doubled(x) * 255, "must take and give 0 to 1"),
        (lambda x: doubled(x) * 2 - 1, "must take and give 0 to 1"),
        (lambda x: doubled(x) * torch.nan, "must take and give 0 to 1"),
        (lambda x: F.interpolate(x, scale_factor=1.5), "enlarge it 1 to 8 times"),
        (lambda x: x.mean((2, 3)), "enlarge it 1 to 8 times"),
        (lambda x: x @ torch.ones(5, 5), "fails on a test picture: ."),
    ],
)
def test_what_is_no_upscaler_is_refused(function, complaint):
    with pytest.raises(ValueError, match=f"module Function cannot run: .*{complaint}"):
        Upscaler(Function(function))


def test_an_unrelated_result_is_warned_of_and_not_repaired():
    with pytest.warns(UserWarning, match="does not enlarge a test picture"):
        upscaler = Upscaler(Function(lambda x: doubled(x) * 0))
    assert not upscaler(PIXELS).any()


def test_what_a_module_cannot_do_is_said(model, tmp_path):
    with pytest.raises(ValueError, match="holds no code"):
        model.save(tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="only on the torch backend"):
        Upscaler(model, backend="native")
    with pytest.raises(ValueError, match="takes cpu, cuda, mps, xpu, not vulkan"):
        Upscaler(model, device="vulkan")
    with pytest.raises(TypeError, match="a name, a path or a torch module, not int"):
        Upscaler(4)
