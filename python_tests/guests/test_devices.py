"""Our own graphs on other runtimes, and GPUs. Vulkan runs on any driver, such as Mesa's."""

import numpy as np
import onnxruntime
import pytest
import torch
from guest_networks import picture
from random_graphs import random_operations
from support import largest_difference, patchy_image, psnr, random_model
from torch_families import Compact, lively

from armcuda import Upscaler
from armcuda.cli.main import main
from armcuda.engines.guests.engine import GuestEngine
from armcuda.engines.placement import Placement
from armcuda.models.guests import onnx_network
from armcuda.models.guests.torch_network import ModuleNetwork
from armcuda.models.probe import probe_picture

MODEL = random_model("plain", 2, widths=(2, 4), patch=16)


@pytest.fixture
def pretend_gpu(monkeypatch):
    """torch's "xpu" runs on the CPU, and adds `errors[half]` to each result."""
    errors, start = {False: 0.0, True: 0.0}, ModuleNetwork.start

    def pretend(network, device, threads, half=False):
        session = start(network, "cpu", threads)
        return lambda tile: session(tile) + np.float32(errors[half] if device == "xpu" else 0)

    monkeypatch.setattr(ModuleNetwork, "start", pretend)
    monkeypatch.setattr(ModuleNetwork, "require_device", lambda device: None)
    return errors


@pytest.mark.parametrize("backend", ["onnx", "ncnn"])
@pytest.mark.parametrize(
    "model", [MODEL, random_model("video", 3, widths=(2, 4), patch=16)], ids=["rgb", "luma"]
)
def test_a_routed_picture_agrees_with_our_kernels(small_tiles, backend, model):
    pixels = patchy_image(101, 150, 16) / np.float32(255)
    native, guest = (
        Upscaler(model, backend=each, strength=0.8, precision="fp32")
        for each in ("native", backend)
    )
    assert len(np.unique(native.plan(pixels, np.inf).branches)) == 3
    tolerance = 2e-3 if backend == "onnx" else 1e-4  # its graph clamps before strength applies
    assert largest_difference(guest(pixels, np.inf), native(pixels, np.inf)) < tolerance


@pytest.mark.parametrize("seed", range(5))
def test_any_graph_agrees_in_tiles(small_tiles, seed):
    model, pixels = random_model(random_operations(seed), seed=seed), picture(21, 133)
    native, guest = (
        Upscaler(model, backend=each, precision="fp32")(pixels, branch=1) for each in (None, "ncnn")
    )
    assert largest_difference(guest, native) < 1e-3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["plain", "restore", "compact"])
def test_vulkan_agrees_with_the_cpu(vulkan, tmp_path, name):
    if name == "compact":
        torch.save(lively(Compact()).state_dict(), name := tmp_path / "compact.pth")
    pixels = probe_picture()[:27, :31]
    on_gpu, on_cpu = (Upscaler(name, 2, device=device) for device in (vulkan, "cpu"))
    assert on_gpu.runner.describe().endswith("on ncnn)")
    assert psnr(on_gpu(pixels, branch=-1), on_cpu(pixels, branch=-1)) >= 45


def test_info_lists_runtimes_and_devices(vulkan, capsys):
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("ncnn:") and "vulkan:0 (" in line for line in lines)
    assert any(line.startswith(f"ONNX Runtime: {onnxruntime.__version__}") for line in lines)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"device": "vulkan:99"}, RuntimeError, "ncnn finds no vulkan:99, only cpu"),
        ({"device": "xpu:99"}, RuntimeError, "torch finds no xpu:99, only cpu"),
        ({"device": "vulkan:first"}, ValueError, "a device is"),
        ({"device": "vulkan", "backend": "onnx"}, ValueError, "not vulkan"),
        ({"device": "mps", "backend": "ncnn"}, ValueError, "takes cpu, vulkan, not mps"),
    ],
)
def test_a_device_that_is_not_there(options, error, complaint):
    with pytest.raises(error, match=complaint):
        Upscaler(MODEL, **options)


@pytest.mark.parametrize("backend", [None, "torch"])
def test_an_array_goes_to_torchs_gpu_in_tiles(pretend_gpu, backend):
    upscaler, pixels = Upscaler(MODEL, device="xpu", backend=backend), picture(20, 30)
    assert (
        largest_difference(upscaler(pixels, branch=-1), Upscaler(MODEL)(pixels, branch=-1)) < 1e-4
    )
    assert [type(each) for each in upscaler.runner.engines.values()] == [GuestEngine]


@pytest.mark.parametrize("error", [0.02, np.nan])
def test_a_device_that_disagrees_is_refused(pretend_gpu, error):
    pretend_gpu[False] = error
    with pytest.raises(RuntimeError, match="torch on xpu disagrees with the CPU"):
        Upscaler(MODEL, device="xpu")(picture(8, 8), branch=1)


@pytest.mark.parametrize("fails_at_once", [True, False])
def test_fp16_that_fails_gives_way_to_fp32(pretend_gpu, monkeypatch, fails_at_once):
    monkeypatch.setattr(ModuleNetwork, "has_half", True)
    upscaler, pixels = Upscaler(MODEL, device="xpu"), picture(8, 8)
    if not fails_at_once:
        upscaler(pixels, branch=1)
    pretend_gpu[True] = 0.02 if fails_at_once else np.inf
    assert largest_difference(upscaler(pixels, branch=1), Upscaler(MODEL)(pixels, branch=1)) < 1e-4


def test_rocm_goes_through_torch(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", None)
    assert Placement(device="cuda").runtime() == "native"
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert Placement(device="cuda").runtime() == Placement().runtime("cuda:1") == "torch"


def test_onnx_takes_the_gpu_provider_that_is_installed(monkeypatch):
    installed = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: installed)
    chosen = [onnx_network._provider(device) for device in (None, "cuda:1", "cpu")]
    assert chosen == [(installed[1], {}), (installed[1], {"device_id": "1"}), (installed[2], {})]
    with pytest.raises(RuntimeError, match="ONNX Runtime finds no mps"):
        Upscaler(MODEL, backend="onnx", device="mps")
