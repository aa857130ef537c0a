"""Threads, child processes, imports and memory."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import ROOT, patchy_image, random_model
from torch.utils.data import DataLoader

from armcuda import Upscaler
from armcuda.native import default_threads

IMAGES = [patchy_image(130, 90, seed=seed) / np.float32(255) for seed in range(4)]


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_threads_share_an_upscaler():
    expected = [Upscaler()(image, budget=0.5) for image in IMAGES] * 4
    upscaler = Upscaler(threads=2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: upscaler(image, budget=0.5), IMAGES * 4))
    np.testing.assert_equal(results, expected)


def test_the_gil_is_released():
    upscaler, image = Upscaler(threads=1), np.full((400, 600, 3), 99, np.uint8)

    def python_sees_the_result_half_made():
        out = np.zeros((1600, 2400, 3), np.uint8)
        samples = out[::200, ::200, 0]
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(upscaler, image, branch=-1, out=out)
            while not call.done():
                if 0 < np.count_nonzero(samples) < samples.size:
                    return True
        return False

    # A busy machine may give this thread no turn during one call. A held GIL never would.
    assert any(python_sees_the_result_half_made() for _ in range(200))


class Upscaled(torch.utils.data.Dataset):
    def __init__(self, upscaler):
        self.upscaler = upscaler

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return self.upscaler(torch.tensor(IMAGES[index]).permute(2, 0, 1)), default_threads()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataloader_workers_agree_with_one_call(method):
    dataset = Upscaled(Upscaler())
    expected = [dataset[index][0] for index in range(len(dataset))]
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context=method, timeout=120)
    for (result, threads), wanted in zip(loader, expected, strict=True):
        assert torch.equal(result, wanted)
        assert threads == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads_after_its_parent_did():
    upscaler = Upscaler(threads=2)
    expected = upscaler(IMAGES[0])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(upscaler, [IMAGES[0]]).get(120), expected)


def test_an_array_is_upscaled_without_torch_or_codecs():
    code = """
import sys, numpy, armcuda
armcuda.upscale(numpy.zeros((40, 40, 4)), budget=0.5)
armcuda.Upscaler().stream(deadline_ms=1000)(numpy.zeros((9, 9), "uint8"))
print(sorted({"torch", "av", "pyvips", "PIL"} & set(sys.modules)))
"""
    assert python(code) == "[]"


def test_a_library_that_another_thread_is_importing_does_no_harm():
    code = """
import sys, types, numpy, armcuda
sys.modules.update({name: types.ModuleType(name) for name in ("av", "PIL.Image", "torch")})
print(armcuda.upscale(numpy.zeros((2, 3), "uint8")).shape)
"""
    assert python(code) == "(8, 12)"


def without(*modules):
    """Code after which these cannot be imported."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"


def test_importing_needs_no_module_that_only_unix_has():
    unix = without("fcntl", "resource", "pwd", "grp", "termios", "pty", "tty", "syslog")
    assert python(unix + "import armcuda; print(armcuda.upscale_file.__name__)") == "upscale_file"


def test_without_the_extras_a_picture_is_enlarged_and_the_rest_says_what_to_install(tmp_path):
    code = """
from armcuda.cli.main import main
sys.stderr = sys.stdout
picture = ["upscale", sys.argv[1], "-o", sys.argv[2]]
for words in [["train"], ["calibrate"], ["eval"], ["ablate"]]:
    assert main(words) == 1
assert main([*picture, "--device", "cuda"]) == 1
assert main(picture) == 0
"""
    files = ROOT / "docs/images/coffee.png", tmp_path / "large.png"
    lines = python(without("torch", "matplotlib") + code, *files).splitlines()
    assert ['pip install ".[train]"' in line for line in lines] == [True] * 4 + [False] * 2
    assert 'pip install ".[torch]"' in lines[4]


SCRATCH = """
import ctypes, re, sys, numpy, armcuda

def resident(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000

upscaler = armcuda.Upscaler(sys.argv[1], threads=1)
upscaler(numpy.ones((1, 1, 3), "uint8"), branch=0)
height, width = map(int, sys.argv[2:])
image, out = (numpy.ones((height * n, width * n, 3), "uint8") for n in (1, 4))
ctypes.CDLL(None).malloc_trim(0)
open("/proc/self/clear_refs", "w").write("5")
before = resident("VmRSS")
upscaler(image, branch=-1, out=out)
print(resident("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("backbone", "size"),
    [
        ("fsrcnn", (540, 960)),
        ("plain", (1710, 3040)),
        ("espcn", (540, 960)),
        ("plain-large", (540, 960)),
        ("carn", (100, 768)),
        ("srresnet", (100, 512)),
    ],
)
def test_scratch_memory_is_under_50_megabytes(tmp_path, backbone, size):
    random_model(backbone).save(tmp_path / "model.safetensors")
    megabytes = float(python(SCRATCH, tmp_path / "model.safetensors", *size))
    assert megabytes < 50
