"""The ARM authors' checkpoints."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage import data
from support import largest_difference, patchy_image, psnr, random_model, shared

from armcuda import Upscaler
from armcuda.models.importing.families.authors import authors_key


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def save_as_the_authors_do(model, path, prefix=""):
    name = model.graph.backbone
    torch.save(
        {prefix + authors_key(name, k): torch.tensor(w) for k, w in model.weights.items()}, path
    )


@pytest.mark.parametrize("suffix", [".pth", ".state"])
def test_nothing_but_tensors_is_unpickled(tmp_path, suffix):
    save_as_the_authors_do(random_model("fsrcnn"), tmp_path / "net.pth")
    torch.save({"hmap": LeavesAMark(tmp_path / "mark")}, tmp_path / f"net{suffix}")
    with pytest.raises(ValueError, match="never unpickled"):
        Upscaler(tmp_path / "net.pth", backend="native")
    assert not (tmp_path / "mark").exists()


def test_an_unknown_state_dict_is_refused(tmp_path):
    torch.save({"weight": torch.ones(3)}, tmp_path / "net.pth")
    with pytest.raises(ValueError, match="Compact, SPAN, ESRGAN and the ARM authors'"):
        Upscaler(tmp_path / "net.pth", backend="native")


def convolver(weights):
    def convolve(x, name, groups=1):
        weight = weights[f"{name}.weight"]
        return F.conv2d(x, weight, weights[f"{name}.bias"], padding="same", groups=groups)

    return convolve


def test_srresnet_is_recognised_and_runs_without_its_tables(tmp_path):
    save_as_the_authors_do(random_model("srresnet"), tmp_path / "net.pth", "module.")
    weights = {key[7:]: tensor for key, tensor in torch.load(tmp_path / "net.pth").items()}
    conv, image = convolver(weights), torch.tensor(patchy_image(9, 11)).permute(2, 0, 1)[None] / 255
    x = F.leaky_relu(conv(image, "conv_first"), 0.1)
    for unit in range(16):
        x = x + conv(conv(x, f"recon_trunk.{unit}.conv1").relu(), f"recon_trunk.{unit}.conv2")
    for name in ("upconv1", "upconv2"):
        x = F.leaky_relu(F.pixel_shuffle(conv(x, name), 2), 0.1)
    x = conv(F.leaky_relu(conv(x, "HRconv"), 0.1), "conv_last")
    expected = (x + F.interpolate(image, scale_factor=4, mode="bilinear")).clamp(0, 1)
    upscaler = Upscaler(tmp_path / "net.pth", backend="native", precision="fp32")
    torch.testing.assert_close(upscaler(image, branch=-1), expected, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match=r"put its \.state"):
        upscaler(image, eta=1)


def plain_fsrcnn(weights, image, width):
    def layer(x, name, channels, slope=None):
        weight, bias = weights[f"{name}.weight"][:channels, : x.shape[1]], weights[f"{name}.bias"]
        x = F.conv2d(x, weight, bias[:channels], padding="same")
        return F.prelu(x, weights[f"{slope}.weight"]) if slope else x

    x = layer(
        layer(image, "head_conv.0", width, "head_conv.1"), "body_conv.0.0", 12, "body_conv.0.1"
    )
    for index in (1, 2, 3, 4):
        x = layer(x, f"body_conv.{index}", 12, "body_conv.5" if index == 4 else None)
    x = layer(x, "body_conv.6.0", width, "body_conv.6.1")
    return F.conv_transpose2d(
        x, weights["tail_conv.weight"][:width], weights["tail_conv.bias"], 4, 3, 1
    )


def plain_carn(weights, image, width):
    def conv(x, name, channels=width, groups=1):
        weight = weights[f"{name}.weight"][:channels, : x.shape[1] // groups]
        return F.conv2d(
            x, weight, weights[f"{name}.bias"][:channels], padding="same", groups=groups
        )

    def unit(x, name):
        y = conv(conv(x, f"{name}.0", groups=4).relu(), f"{name}.2", groups=4).relu()
        return (x + conv(y, f"{name}.4")).relu()

    def cascade(x, step, prefix):
        joined = x
        for index in (1, 2, 3):
            joined = torch.cat([joined, step(x, index)], 1)
            x = conv(joined, f"{prefix}c{index}.0").relu()
        return x

    def block(x, index):
        return cascade(x, lambda y, _: unit(y, f"b{index}.b1.body"), f"b{index}.")

    x = cascade(conv(conv(image, "sub_mean", 3), "entry"), block, "")
    for index in (0, 3):
        x = F.pixel_shuffle(conv(x, f"upsample.up.body.{index}", 4 * width, 4).relu(), 2)
    return conv(conv(x, "exit", 3), "add_mean", 3)


@pytest.mark.parametrize("branch", [1, 2, 3])
@pytest.mark.parametrize(
    ("backbone", "reference"), [("fsrcnn", plain_fsrcnn), ("carn", plain_carn)]
)
def test_the_authors_networks_match_plain_torch_without_seams(backbone, reference, branch):
    path = shared("arm-net", f"arm-{backbone}.pth")
    upscaler, picture = Upscaler(path), data.astronaut()[100:399:2, 50:251:2]
    image = torch.tensor(picture).permute(2, 0, 1)[None] / 255
    weights = torch.load(path, map_location="cpu")
    whole = reference(weights, image, upscaler.model.graph.widths[branch - 1])
    expected = (whole[0].permute(1, 2, 0).clamp(0, 1) * 255).round().numpy()

    checkered = (np.indices((5, 4)).sum(0) % 2 * branch).astype(np.uint8)
    lone = upscaler.run(picture, checkered)
    inner = np.kron(checkered > 0, np.pad(np.ones((112, 112), bool), 8))[:600, :404]
    for result, wanted in (
        (upscaler(picture, branch=branch), expected),
        (lone[inner], expected[inner]),
    ):
        assert (
            largest_difference(result, wanted) <= 1
            if backbone == "fsrcnn"
            else psnr(result, wanted) >= 60
        )


def test_the_authors_tables_come_from_the_state_file(tmp_path):
    path = shared("arm-net", "arm-fsrcnn.pth")
    upscaler = Upscaler(path)
    assert (upscaler.rule, upscaler.model.tables.quality["psnr"].shape) == ("psnr", (4, 30))
    assert len(np.unique(upscaler.plan(data.astronaut(), 4).branches)) > 1
    with pytest.raises(ValueError, match="no mse table"):
        Upscaler(path, rule="mse")
    assert Upscaler(shutil.copy(path, tmp_path)).model.tables is None
