"""The two places where the CUDA kernels can run, behind one face: the emulator and a GPU."""

import contextlib
import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pybind11
import pytest
import torch
from support import ROOT

from armcuda import Upscaler
from armcuda.engines.cuda.engine import CudaEngine
from armcuda.engines.cuda.kernels import Limits
from armcuda.engines.cuda.scores import edge_scores
from armcuda.engines.torch_engine import TorchEngine
from armcuda.images.views import Image

KIB = 1024
# Ceilings on a device's limits, which make it plan as another would.
LAYERS = {"block_shared_bytes": 0}
SM_86 = {"block_shared_bytes": 99 * KIB, "processor_shared_bytes": 100 * KIB}
SM_75 = {"block_shared_bytes": 64 * KIB, "processor_shared_bytes": 64 * KIB}
SMALLEST_WINDOWS = {"memory_bytes": 0}
both_paths = pytest.mark.parametrize("ceilings", [{}, LAYERS], ids=["rolling", "layers"])


def floats(height, width, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.8, (height, width, 3)).astype(np.float32)


class Target:
    def limits_under(self, ceilings):
        own = self.limits()
        return own._replace(**{key: min(getattr(own, key), ceilings[key]) for key in ceilings})

    def upscaler(self, model, ceilings=None, **options):
        """An `Upscaler` that sends tensors of `self.device` to this target."""
        upscaler = Upscaler(model, **options)
        upscaler.runner.engines[self.device] = self.engine(model, ceilings)
        return upscaler

    def upscale(self, model, pixels, route, ceilings=None, strength=1.0):
        """An `(H, W, C)` array's enlargement."""
        return run(self.engine(model, ceilings, strength), model, pixels, route, self.device)


class Gpu(Target):
    device = "cuda:0"
    edge_scores = staticmethod(edge_scores)

    def limits(self):
        from armcuda import _cuda

        return Limits(*_cuda.limits(0))

    def engine(self, model, ceilings=None, strength=1.0):
        """Without the check on first use, which some of the tests' models would fail."""
        with mock.patch("armcuda.engines.cuda.engine.verify"):
            return self.checked_engine(model, ceilings, strength)

    def checked_engine(self, model, ceilings=None, strength=1.0):
        return CudaEngine(model, self.device, self.limits_under(ceilings or {}), strength=strength)


class EmulatorStopped(Exception):
    """Holds what the emulator or the sanitizer reported."""


class Emulator(Target):
    device = "cpu"

    def __init__(self, library):
        self._library, self._worker = library, None

    def limits(self):
        return Limits(*self.ask("limits"))

    def engine(self, model, ceilings=None, strength=1.0):
        """Without the check on first use, which is slow here."""
        limits = self.limits_under(ceilings or {})
        return EmulatedEngine(self, self.ask("open", model, limits, strength, False))

    def checked_engine(self, model, ceilings=None, strength=1.0):
        limits = self.limits_under(ceilings or {})
        return EmulatedEngine(self, self.ask("open", model, limits, strength, True))

    def edge_scores(self, image, patch, operator):
        return self.ask("edge_scores", _memory_of(image), patch, operator)

    @contextlib.contextmanager
    def device_with(self, name, value):
        """Changes an attribute of the worker's `HostDevice` for a while."""
        before = self.ask("set_device", name, value)
        try:
            yield
        finally:
            self.ask("set_device", name, before)

    def ask(self, method, *arguments):
        if self._worker is None:
            self._start()
        try:
            pickle.dump((method, arguments), self._worker.stdin)
            self._worker.stdin.flush()
            reply = pickle.load(self._worker.stdout)
        except (EOFError, BrokenPipeError):
            raise EmulatorStopped(self.close()) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self):
        """Ends the worker, and returns what it reported. The next call starts another."""
        worker, self._worker = self._worker, None
        if worker is None:
            return ""
        worker.kill()
        with contextlib.suppress(BrokenPipeError):
            worker.communicate()
        with self._report as report:
            report.seek(0)
            return report.read()

    def _start(self):
        # The sanitizer must be loaded first, and must find the C++ runtime to intercept it.
        libraries = [
            subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        environment = os.environ | {
            "LD_PRELOAD": " ".join(libraries),
            "ASAN_OPTIONS": "detect_leaks=0:redzone=512:malloc_context_size=0",
        }
        self._report = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._worker = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("emulator_worker.py"), self._library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._report,
            env=environment,
        )


class EmulatedEngine:
    """The worker's `Kernels`, which get copies of images with the same strides and alignment."""

    def __init__(self, emulator, handle):
        self._emulator, self._handle = emulator, handle

    def describe(self, branch):
        return self._call("describe", [], branch)

    def window_sizes(self, branch, height, width):
        return self._call("window_sizes", [], branch, height, width)

    def upscale(self, image, out, route):
        self._call("upscale", [image, out], route)

    def route(self, image, route):
        return self._call("route", [image], route)

    def convolve(self, image, out, routing):
        self._call("convolve", [image, out], routing)

    def count_multiply_adds(self, image, out, route):
        return self._call("count_multiply_adds", [image, out], route)

    def _call(self, method, images, *arguments):
        sent = [_memory_of(image) for image in images]
        result, written = self._emulator.ask("call", self._handle, method, sent, arguments)
        for (memory, _, _), changed in zip(sent[1:], written, strict=True):
            memory[:] = changed
        return result


def _memory_of(image):
    address, *layout = image.native()
    spans = [step * (size - 1) for size, step in zip(layout[1], layout[2], strict=True)]
    start = (address + sum(min(span, 0) for span in spans)) // 16 * 16
    end = address + sum(max(span, 0) for span in spans) + image.pixels.itemsize
    memory = np.ctypeslib.as_array((ctypes.c_uint8 * (end - start)).from_address(start))
    return memory, address - start, tuple(layout)


def build_emulator(folder, sources=ROOT / "csrc"):
    """Builds only what has changed since the last build in `folder`."""
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    settings = [
        "-GNinja",
        f"-Dcsrc={sources}",
        "-DCMAKE_CXX_COMPILER=g++",
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
    ]
    configure = ["cmake", "-S", Path(__file__).with_name("emulator"), "-B", folder, *settings]
    if not (folder / "build.ninja").exists():
        subprocess.run(configure, env=tools, check=True)
    subprocess.run(["cmake", "--build", folder], env=tools, check=True)
    return next(folder.glob("_cuda*.so"))


def run(engine, model, pixels, route, device):
    height, width, channels = pixels.shape
    out = np.full((height * model.scale, width * model.scale, channels), 77, pixels.dtype)
    out = torch.from_numpy(out).to(device)
    engine.upscale(Image(torch.from_numpy(pixels).to(device)), Image(out), route)
    return out.cpu().numpy()


def reference(model, pixels, route, strength=1.0):
    return run(TorchEngine(model, "cpu", strength=strength), model, pixels, route, "cpu")
