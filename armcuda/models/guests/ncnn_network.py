"""ncnn's two files as a guest, on the CPU or on Vulkan."""

from __future__ import annotations

import io
import math
import os
import pickle
import subprocess
import sys
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from armcuda import progress
from armcuda.models.container import Tensors
from armcuda.models.guests.network import (
    Network,
    Session,
    SizeRules,
    Work,
    split_device,
    structure_name,
)
from armcuda.models.importing.errors import RefusedError, check_channels, intact
from armcuda.models.importing.ncnn_file import Layer, input_channels, parsed_layers
from armcuda.networks.program import Floats

# ncnn reads out of bounds when it interpolates or reflects a smaller picture than these.
MINIMUM, REFLECTING_MINIMUM = 4, 16
WORK_BETWEEN_REPORTS = 4e9  # multiply-adds: a tenth of a second or less
PROBE_SECONDS = 120
OUT_OF_MEMORY = -100
AS_STORED = 1  # extracts a blob without converting it


class _Step(NamedTuple):
    """A layer with weights. The figures are for each input pixel."""

    blob: str
    weights: int
    multiply_adds: float
    numbers_made: float


class NcnnNetwork(Network):
    runtime = kind = "ncnn"
    has_half = True
    tensors_held = 8  # Winograd's method takes half of that
    probe_shapes = ((64, 96), (160, 192))  # its strides are known, but not its border
    gpu_remedy = "install the Vulkan driver for your GPU"

    def __init__(self, param: str, weights: bytes) -> None:
        layers = parsed_layers(param)
        inputs = [layer.outputs[0] for layer in layers if layer.kind == "Input"]
        if len(inputs) != 1:
            raise RefusedError(f"it takes {len(inputs)} inputs, but an upscaler takes one picture")
        self._param, self._weights = param, weights
        self._input, self._output = inputs[0], layers[-1].outputs[0]
        self._steps, multiple = _survey(layers)
        self.parameters = sum(step.weights for step in self._steps)
        kinds = {layer.kind for layer in layers}
        attends = bool(kinds & {"Softmax", "MultiHeadAttention", "SDPA"})
        self.architecture = structure_name(attends, multiple > 1 and "Reorg" not in kinds)
        reflects = any(layer.kind == "Padding" and layer.whole(4) == 2 for layer in layers)
        self.rules = SizeRules(multiple, multiple * (REFLECTING_MINIMUM if reflects else MINIMUM))
        # ncnn does not compare a picture's channels with its weights.
        self.channels = (input_channels(layers),)
        check_channels(self.channels[0])

    @staticmethod
    def gpus() -> dict[str, str]:
        return _vulkan_gpus()

    def start(self, device: str | None, threads: int | None, half: bool = False) -> Session:
        import ncnn

        net, on_gpu = ncnn.Net(), self.uses_gpu(device)
        if on_gpu:
            self.require_device(str(device))
            # ncnn's own choice is a discrete card before an integrated one.
            index = split_device(str(device))[1]
            net.set_vulkan_device(ncnn.get_default_gpu_index() if index is None else index)
        options = net.opt
        options.use_vulkan_compute, options.num_threads = on_gpu, threads or options.num_threads
        options.use_fp16_packed = options.use_fp16_storage = half and on_gpu
        options.use_fp16_arithmetic = options.use_bf16_packed = options.use_bf16_storage = False
        intact(net.load_param_mem(self._param) == 0, "ncnn cannot read its .param")
        # Only from a file does ncnn notice that weights are missing.
        with TemporaryDirectory() as folder:
            (path := Path(folder, "weights.bin")).write_bytes(self._weights)
            intact(net.load_model(str(path)) == 0, "its .bin does not fit its .param")
        return partial(self._run, net, None if on_gpu else ncnn.PoolAllocator())

    def start_probing(self) -> Session:
        return self._run_apart

    def work(self, tile: Floats) -> Work:
        total = sum(step.multiply_adds for step in self._steps)
        return Work(round(total), 4 * max((step.numbers_made for step in self._steps), default=1))

    def stored(self) -> Tensors:
        files = {"param": self._param.encode(), "data": self._weights}
        return {name: np.frombuffer(data, np.uint8) for name, data in files.items()}

    def _run(self, net: Any, pool: Any, tile: Floats) -> Floats:
        """On the CPU it goes in stages, as asking for a blob runs only the layers before it.

        Between them the caller can stop, and the pool gives back memory that ncnn would keep.
        """
        import ncnn

        with net.create_extractor() as extractor:
            if pool is not None:
                extractor.set_blob_allocator(pool)
                extractor.set_workspace_allocator(pool)
            # Layers may work in place, so ncnn gets a copy.
            planes = np.ascontiguousarray(tile)
            extractor.input(self._input, ncnn.Mat(planes).clone())
            done, reported, total = 0.0, 0.0, self.work(tile).multiply_adds + 1
            for step in () if pool is None else self._steps[:-1]:
                done += step.multiply_adds
                if (done - reported) * tile[0].size > WORK_BETWEEN_REPORTS:
                    _require_success(extractor.extract(step.blob, ncnn.Mat(), AS_STORED))
                    pool.clear()
                    progress.report((reported := done) / total)
            _require_success(extractor.extract(self._output, result := ncnn.Mat()))
            return np.array(result)

    def _run_apart(self, tile: Floats) -> Floats:
        """In another process: ncnn trusts a file's shapes, and crashes where they are wrong."""
        command = [sys.executable, "-P", "-c", f"import {__name__} as probe; probe._serve()"]
        child = subprocess.run(
            command,
            input=pickle.dumps((self, tile)),
            capture_output=True,
            timeout=PROBE_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        # ncnn's own words come first, and ours last.
        lines = child.stderr.decode(errors="replace").strip().splitlines() or ["ncnn crashes on it"]
        intact(child.returncode == 0, ": ".join(dict.fromkeys([lines[-1], lines[0]])))
        with io.BytesIO(child.stdout) as reply:
            return np.asarray(np.load(reply), np.float32)


def _serve() -> None:
    network, tile = pickle.load(sys.stdin.buffer)
    try:
        result = network.start("cpu", 1)(tile)
    except (ValueError, RuntimeError, MemoryError) as error:
        sys.exit(str(error))
    np.save(reply := io.BytesIO(), result)
    sys.stdout.buffer.write(reply.getvalue())


@cache
def _vulkan_gpus() -> dict[str, str]:
    import ncnn

    # As it starts Vulkan, ncnn writes each device's features to the standard error.
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        count = ncnn.get_gpu_count() if hasattr(ncnn, "get_gpu_count") else 0
    finally:
        os.dup2(kept, 2)
        os.close(kept)
    return {f"vulkan:{index}": ncnn.get_gpu_info(index).device_name() for index in range(count)}


def _require_success(code: int) -> None:
    if code == OUT_OF_MEMORY:
        raise MemoryError("ncnn ran out of memory")
    if code:
        raise RuntimeError(f"ncnn failed with code {code}")


def _survey(layers: list[Layer]) -> tuple[list[_Step], int]:
    """The layers with weights, and the multiple that makes every stride come out even."""
    zooms: dict[str, Fraction] = {}
    steps, multiple = [], 1
    for layer in layers:
        before = max((zooms[name] for name in layer.inputs), default=Fraction(1))
        after = before * _zoom(layer)
        zooms |= dict.fromkeys(layer.outputs, after)
        multiple = math.lcm(multiple, after.denominator)
        intact(multiple <= 2**10 and after <= 2**6, "its strides are beyond reason")
        if "onvolution" in layer.kind:
            weights, area = layer.whole(6), float(min(before, after) ** 2)
            made = float(layer.whole(0) * after**2)
            steps.append(_Step(layer.outputs[0], weights, weights * area, made))
    return steps, multiple


def _zoom(layer: Layer) -> Fraction:
    """How many times a layer enlarges. A global pooling, which leaves no picture, gives 0."""
    match layer.kind:
        case "Convolution" | "ConvolutionDepthWise":
            return Fraction(1, layer.whole(3, 1))
        case "Deconvolution" | "DeconvolutionDepthWise":
            return Fraction(layer.whole(3, 1))
        case "Pooling":
            return Fraction(not (layer.whole(4) or layer.whole(7)), layer.whole(2, 1))
        case "Reorg":
            return Fraction(1, layer.whole(0, 1))
        case "PixelShuffle":
            return Fraction(layer.whole(0, 1))
        case "Interp":
            return Fraction(layer.number(1, 1)).limit_denominator(8)
        case _:
            return Fraction(1)
