"""Times the CUDA engine beside cuDNN and TensorRT, and prints the tables. `gpu.py` runs this."""

import argparse
import statistics
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from community import community_model
from harness import DATA, authors_model, frames
from numpy.typing import NDArray
from tensorrt_peer import TensorRtPeer
from torch import Tensor
from torch_peer import TorchPeer

from armcuda import Upscaler
from armcuda.engines.cuda.engine import CudaEngine
from armcuda.engines.cuda.kernels import Kernels
from armcuda.engines.engine import OneBranch
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model
from armcuda.networks.costs import multiply_adds
from armcuda.routing.dial import Dial

Runner = Callable[[], object]
Peer = Callable[[Tensor], Tensor]
Row = dict[str, str]
ROUNDS, CALLS = 9, 10
# The peer rounds whole pixels to fp16, and so differs by a level more often than the engine does.
AGREEMENT_DB = 50
MOST_COMPILED_LAYERS = 100  # torch.compile would use up the time limit on ESRGAN


class Gpu:
    """All that the measurements ask of a device."""

    device = "cuda"

    def engine(self, model: Model) -> Kernels:
        return CudaEngine(model, self.device)

    def upscaler(self, model: Model) -> Upscaler:
        return Upscaler(model)

    def peers(self, model: Model, pixels: Tensor) -> dict[str, Peer | None]:
        torch.compiler.reset()
        eager = TorchPeer(model, self.device, torch.float16)
        compiled = torch.compile(eager, dynamic=False, fullgraph=True)
        return {
            "cuDNN": eager,
            "Compiled": compiled if len(model.graph.layers) <= MOST_COMPILED_LAYERS else None,
            "TensorRT": TensorRtPeer(model, pixels) if find_spec("tensorrt") else None,
        }

    def capture(self, run: Runner) -> Runner:
        """As a CUDA graph, so that no contestant waits for Python."""
        for _ in range(3):
            run()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        return graph.replay

    def milliseconds(self, run: Runner) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        run()
        start.record()
        for _ in range(CALLS):
            run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / CALLS


def in_turns(gpu: Gpu, runners: Mapping[str, Runner], rounds: int) -> dict[str, float]:
    times = [{name: gpu.milliseconds(run) for name, run in runners.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in runners}


def _images(gpu: Gpu, model: Model, frame: NDArray[np.uint8]) -> tuple[Image, Image]:
    pixels = torch.tensor(frame, device=gpu.device)
    height, width, _ = frame.shape
    return Image(pixels), Image(pixels.new_empty((height * model.scale, width * model.scale, 3)))


def against_peers(gpu: Gpu, model: Model, frame: NDArray[np.uint8], rounds: int = ROUNDS) -> Row:
    engine, widest = gpu.engine(model), OneBranch(model.graph.branches - 1)
    source, out = _images(gpu, model, frame)
    done = engine.count_multiply_adds(source, out, widest)
    columns = gpu.peers(model, source.pixels)
    peers = {name: peer for name, peer in columns.items() if peer is not None}
    errors = [(peer(source.pixels).float() - out.pixels).square().mean() for peer in peers.values()]
    agreement = float(10 * torch.log10(255**2 / max(errors)))
    if not agreement >= AGREEMENT_DB:
        raise RuntimeError(f"{model.graph.backbone} agrees with a peer to only {agreement:.1f} dB")
    runners: dict[str, Runner] = {"armcuda": partial(engine.upscale, source, out, widest)}
    runners |= {name: partial(peer, source.pixels) for name, peer in peers.items()}
    times = in_turns(gpu, {name: gpu.capture(run) for name, run in runners.items()}, rounds)
    useful = multiply_adds(model.graph, widest.branch) * frame[:, :, 0].size
    return {
        "Model": model.graph.backbone,
        "Input": f"{frame.shape[1]}x{frame.shape[0]}",
        "Kernels": str(engine.describe(widest.branch)["kernels"]),
        **{
            f"{name} ms": f"{times[name]:.3f}" if name in times else ""
            for name in ("armcuda", *columns)
        },
        "Lead over the fastest": f"{min(times[name] for name in peers) / times['armcuda']:.2f}x",
        "Useful TFLOP/s": f"{2 * useful / times['armcuda'] / 1e9:.0f}",
        "Context": f"{1 - useful / done:.0%}",
        "Agreement dB": f"{agreement:.1f}",
    }


def along_the_dial(
    gpu: Gpu, model: Model, pictures: list[NDArray[np.uint8]], dial: Dial, rounds: int = ROUNDS
) -> Row:
    """Means over the pictures."""
    engine, upscaler = gpu.engine(model), gpu.upscaler(model)
    work = np.array([multiply_adds(model.graph, j) for j in range(model.graph.branches)])
    times, useful, done = [], 0, 0
    for frame in pictures:
        source, out = _images(gpu, model, frame)
        route = upscaler.planner.route(dial, source)
        owners = upscaler.planner.branches(dial, source)
        owners = owners.repeat(model.patch, 0).repeat(model.patch, 1)
        useful += int(work[owners[: frame.shape[0], : frame.shape[1]]].sum())
        done += engine.count_multiply_adds(source, out, route)
        routing = engine.route(source, route)
        runners = {
            "Graph": gpu.capture(partial(engine.upscale, source, out, route)),
            "Convolution": gpu.capture(partial(engine.convolve, source, out, routing)),
            "Call": partial(
                upscaler,
                source.pixels.permute(2, 0, 1),
                dial.eta,
                branch=dial.branch,
                out=out.pixels.permute(2, 0, 1),
            ),
        }
        if not isinstance(route, OneBranch):
            runners["Scoring"] = gpu.capture(partial(engine.route, source, route))
        times.append(in_turns(gpu, runners, rounds))
    mean = {name: statistics.mean(turn[name] for turn in times) for name in times[0]}
    setting = ", ".join(f"{key}={value}" for key, value in vars(dial).items() if value is not None)
    columns = ("Graph", "Scoring", "Convolution", "Call")
    return {
        "Dial": setting or "default",
        **{f"{name} ms": f"{mean[name]:.3f}" if name in mean else "" for name in columns},
        "Useful TFLOP/s": f"{2 * useful / len(pictures) / mean['Graph'] / 1e9:.0f}",
        "Context": f"{1 - useful / done:.0%}" if done else "",
    }


def print_row(row: Row, first: bool) -> None:
    """At once, so that a later failure loses nothing."""
    for cells in ([row, ["---"] * len(row)] if first else []) + [row.values()]:
        print(f"| {' | '.join(cells)} |", flush=True)


@torch.no_grad()
def print_tables(
    gpu: Gpu, options: argparse.Namespace, size: tuple[int, int] = (960, 540), rounds: int = ROUNDS
) -> None:
    """The deep networks take a frame of half the size."""
    default, (width, height) = open_model(), size
    large = frames(options.photos, width, height)
    small = frames(options.photos, width // 2, height // 2)[0]
    cases = [
        (default, large[0]),
        (community_model("compact", options.models), small),
        (authors_model("fsrcnn", options.checkpoints), large[0]),
        (authors_model("carn", options.checkpoints), small),
        (authors_model("srresnet", options.checkpoints), small),
        (community_model("esrgan", options.models), small),
    ]
    print(f"\n### The default model, {width}x{height}, mean of {len(large)} pictures\n")
    dials = [Dial(), *(Dial(branch=branch) for branch in range(default.graph.branches))]
    for dial in dials:
        print_row(along_the_dial(gpu, default, large, dial, rounds), dial is dials[0])
    print("\n### The widest branch against its peers in fp16\n")
    for model, frame in cases:
        print_row(against_peers(gpu, model, frame, rounds), model is default)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=Path, default=DATA / "arm-net")
    parser.add_argument("--models", type=Path, default=DATA / "models")
    parser.add_argument("--photos", type=Path, default=DATA / "images/test/photos")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, ", end="")
    print("with" if find_spec("tensorrt") else "without", "TensorRT, ", end="")
    print(f"cuDNN {torch.backends.cudnn.version()}. Medians of {ROUNDS} turns, 8-bit in and out.\n")
    print_tables(Gpu(), options)


if __name__ == "__main__":
    main()
