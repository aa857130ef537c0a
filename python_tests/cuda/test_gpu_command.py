"""`benchmarks/gpu.py`, as far as it runs without a GPU."""

import re
import subprocess
import sys
from argparse import Namespace

import gpu as command
import gpu_timing
import onnx
import onnxruntime
import pytest
import torch
from support import ROOT, largest_difference, patchy_image, random_model
from tensorrt_peer import half_precision_graph
from torch_peer import TorchPeer

from armcuda import Upscaler
from armcuda.routing.dial import Dial


class Rehearsal:
    """The emulator in a GPU's place, with a clock on which the n-th run takes n milliseconds."""

    device = "cpu"

    def __init__(self, emulator):
        self.engine, self.upscaler, self.runs = emulator.engine, emulator.upscaler, 0

    def peers(self, model, pixels):
        return {"cuDNN": TorchPeer(model, "cpu", torch.float32), "TensorRT": None}

    def capture(self, run):
        return run

    def milliseconds(self, run):
        run()
        self.runs += 1
        return self.runs


@pytest.mark.parametrize("backbone", ["plain", "fsrcnn", "espcn", "carn", "srresnet"])
def test_the_peer_runs_the_same_network(backbone):
    model, pixels = random_model(backbone, widths=[8]), patchy_image(7, 9)
    result = TorchPeer(model, "cpu", torch.float32)(torch.from_numpy(pixels))
    assert largest_difference(result, Upscaler(model, backend="torch")(pixels, branch=-1)) <= 1


@pytest.mark.parametrize("backbone", ["plain", "carn"])
def test_tensorrt_gets_the_same_network_in_fp16(backbone):
    model, pixels = random_model(backbone, widths=[8]), patchy_image(7, 9)
    graph = half_precision_graph(model, 7, 9)
    onnx.checker.check_model(graph, full_check=True)
    kernels = [
        each for each in onnx.load_from_string(graph).graph.initializer if len(each.dims) == 4
    ]
    assert {each.data_type for each in kernels} == {onnx.TensorProto.FLOAT16}
    (result,) = onnxruntime.InferenceSession(graph).run(None, {"pixels": pixels[None]})
    assert largest_difference(result[0], Upscaler(model, backend="torch")(pixels, branch=-1)) <= 1


def test_the_comparison_with_the_peers(emulator):
    model = random_model("plain", widths=[4])
    row = gpu_timing.against_peers(Rehearsal(emulator), model, patchy_image(8, 16), rounds=1)
    assert (row["armcuda ms"], row["Lead over the fastest"]) == ("1.000", "2.00x")
    assert (row["cuDNN ms"], row["TensorRT ms"]) == ("2.000", "")
    assert 0 < int(row["Context"].rstrip("%")) < 100


def test_a_peer_that_disagrees_stops_the_comparison(emulator):
    rehearsal, model = Rehearsal(emulator), random_model(widths=[4])
    peer = TorchPeer(model, "cpu", torch.float32)
    rehearsal.peers = lambda *_: {"right": peer, "wrong": lambda pixels: peer(pixels) + 2}
    with pytest.raises(RuntimeError, match="agrees with a peer to only 42"):
        gpu_timing.against_peers(rehearsal, model, patchy_image(4, 4))


@pytest.mark.parametrize(("dial", "scoring"), [(Dial(), "4.000"), (Dial(branch=0), "")])
def test_the_timing_along_the_dial(emulator, dial, scoring):
    model, pictures = random_model("espcn", 2, [2], patch=8), [patchy_image(8, 30, 8)]
    row = gpu_timing.along_the_dial(Rehearsal(emulator), model, pictures, dial, rounds=1)
    assert (row["Graph ms"], row["Convolution ms"], row["Scoring ms"]) == (
        "1.000",
        "2.000",
        scoring,
    )


def test_a_bare_clone_gives_every_table_and_says_what_is_missing(monkeypatch, tmp_path, capsys):
    """The rows themselves are tested above, on networks that the emulator runs quickly."""
    monkeypatch.setattr(gpu_timing, "along_the_dial", lambda *_: {"Dial": "any"})
    monkeypatch.setattr(
        gpu_timing, "against_peers", lambda _, model, *__: {"Model": model.graph.backbone}
    )
    gpu_timing.print_tables(None, Namespace(checkpoints=tmp_path, models=tmp_path, photos=tmp_path))
    printed = capsys.readouterr().out
    for backbone in ("compact", "fsrcnn", "carn", "srresnet", "esrgan"):
        assert f"| {backbone} |" in printed
        assert f"so {backbone} runs with random weights" in printed


def test_parity_needs_no_files_from_beyond_the_checkout(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only")
    step = command.check_parity(tmp_path / "no checkpoints", tmp_path)
    assert (step.failure, step.output.count("Left out")) == (None, 1)
    assert "real_community_models" in step.output
    assert not re.search("the_authors|emulator", step.output)


def test_a_parity_test_that_skips_is_a_failure():
    step = command.run_tests("Parity", "fp16_is_refused and gpu", [], CUDA_VISIBLE_DEVICES="")
    assert step.failure == "1 tests skipped"
    assert "| Parity | FAILED: 1 tests skipped |" in command.report([step])


def test_without_a_gpu_it_fails_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    arguments = [sys.executable, ROOT / "benchmarks/gpu.py", "-o", tmp_path / "report.md"]
    assert subprocess.run(arguments, capture_output=True).returncode == 1
    assert "FAILED: torch finds no CUDA device" in (tmp_path / "report.md").read_text()
