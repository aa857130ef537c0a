"""What can be known of the real engine without a GPU."""

import importlib.metadata
import subprocess
from importlib.util import find_spec
from types import SimpleNamespace

import gpu_kernels
import numpy as np
import pytest
import torch
from support import ROOT, random_model

from armcuda import Upscaler
from armcuda.engines.cuda import engine as cuda_engine


@pytest.fixture(scope="module")
def library():
    if (installed := find_spec("armcuda._cuda")) is None:
        pytest.skip("armcuda was built without nvcc")
    return installed.origin


def tool(name):
    return gpu_kernels.find_tool(name) or pytest.skip(f"needs {name}")


def test_no_kernel_spills_on_any_architecture(library):
    tool("cuobjdump")
    usages = gpu_kernels.usages(library)
    assert {"rolling_kernel", "layer_kernel<3, 4>", "score_kernel"} < {u.kernel for u in usages}
    assert [usage for usage in usages if usage.local_bytes] == []


def test_weights_are_fetched_a_whole_step_ahead(library):
    tool("nvdisasm")
    if "sm_90" not in {usage.architecture for usage in gpu_kernels.usages(library)}:
        pytest.skip("needs code for sm_90")
    listings = gpu_kernels.listings(library, "sm_90")
    for kernel, loops in (
        ("rolling_kernel", 8),
        ("layer_kernel<3, 4>", 1),
        ("layer_kernel<1, 4>", 1),
    ):
        assert gpu_kernels.prefetch_distances(listings[kernel]) == [1] * loops


def test_the_engine_describes_itself_without_a_driver(library):
    assert cuda_engine.describe_cuda().startswith("built for architectures ")


def test_the_emulators_fragments_are_those_of_cute(tmp_path):
    try:
        cutlass = importlib.metadata.distribution("nvidia-cutlass")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs the nvidia-cutlass wheel")
    folders = cutlass.locate_file("cutlass_library/source/include"), ROOT / "python_tests/cuda"
    options = ["-std=c++17", "-w", "-cudart=none", *(f"-I{folder}" for folder in folders)]
    source = ROOT / "python_tests/cuda/emulator/check_fragments.cpp"
    subprocess.run([tool("nvcc"), *options, source, "-o", tmp_path / "check"], check=True)
    assert subprocess.run([tmp_path / "check"]).returncode == 0


@pytest.mark.parametrize(
    ("built", "torch_has_cuda", "devices", "cure"),
    [
        (False, True, 1, "built without its CUDA engine"),
        (True, False, 0, "install a CUDA build of torch"),
        (True, True, 0, "nvidia-smi"),
        (True, True, 2, "choose cuda:0 to cuda:1"),
    ],
)
def test_missing_cuda_is_an_error_with_its_cure(monkeypatch, built, torch_has_cuda, devices, cure):
    monkeypatch.setattr(cuda_engine, "_built", lambda: object() if built else None)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: torch_has_cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: devices > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: devices)
    with pytest.raises(RuntimeError, match=cure):
        Upscaler(random_model(), device="cuda:256")(np.zeros((2, 2), np.uint8))


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_an_engine_that_was_not_built_says_why(monkeypatch, tmp_path, platform):
    monkeypatch.setattr(cuda_engine, "_built", lambda: None)
    monkeypatch.setattr(cuda_engine, "_BUILD_NOTE", tmp_path / "note.txt")
    monkeypatch.setattr(cuda_engine, "sys", SimpleNamespace(platform=platform))
    assert cuda_engine.describe_cuda().startswith("not built: the build gave no reason")
    (tmp_path / "note.txt").write_text("nvcc 11.8 is older\nthan 12\n")
    described = cuda_engine.describe_cuda()
    assert described.startswith("not built: nvcc 11.8 is older than 12")
    assert ("put nvcc on PATH" in described) == (platform == "linux")
    with pytest.raises(RuntimeError, match=r"nvcc 11\.8 is older"):
        cuda_engine.require_cuda("cuda", native=True)
