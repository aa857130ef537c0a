"""Streams, graphs and threads, which only a GPU has."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from cuda_targets import reference
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler
from armcuda.engines.engine import ByPatch, OneBranch

BUSY_CYCLES = 200_000_000  # about a tenth of a second
device_dials = pytest.mark.parametrize("dial", [{"eta": math.inf}, {"branch": -1}], ids=str)
both_paths = pytest.mark.parametrize("backbone", ["plain", "carn"])


def frame(seed, device, size=(100, 150)):
    return torch.from_numpy(patchy_image(*size, seed=seed)).to(device).permute(2, 0, 1)


@pytest.mark.parametrize("backbone", ["plain", "fsrcnn", "espcn"])
def test_a_whole_video_frame(gpu, backbone):
    model, pixels = random_model(backbone, widths=[20, 26, 32]), patchy_image(540, 960)
    mixed = ByPatch(np.random.default_rng(0).integers(0, 4, (17, 30), np.uint8))
    for route in (OneBranch(3), mixed):
        result = gpu.upscale(model, pixels, route)
        assert largest_difference(result, reference(model, pixels, route)) <= 1


@both_paths
@device_dials
def test_work_is_queued_on_the_current_stream(gpu, backbone, dial):
    up, source = Upscaler(random_model(backbone)), frame(0, gpu.device)
    expected, late = up(source, **dial), torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)  # on any other stream, the kernels would read zeros
        result = up(late.copy_(source), **dial).clone()
    torch.cuda.synchronize()
    assert torch.equal(result, expected)


@both_paths
@device_dials
def test_bytes_never_wait_for_the_host(gpu, backbone, dial):
    up, source = Upscaler(random_model(backbone)), frame(0, gpu.device)
    out, finished = up(source, **dial), torch.cuda.Event()
    torch.cuda._sleep(20 * BUSY_CYCLES)
    finished.record()
    up(source, out=out, **dial)
    assert not finished.query()
    finished.synchronize()


@both_paths
@device_dials
@pytest.mark.parametrize("floats", [False, True])
def test_a_captured_graph_routes_each_new_frame(gpu, backbone, dial, floats):
    up = Upscaler(random_model(backbone))
    frames = [frame(seed, gpu.device) for seed in range(3)]
    frames = [pixels / 255 for pixels in frames] if floats else frames
    source, graph = frames[0].clone(), torch.cuda.CUDAGraph()
    up(source, **dial)
    with torch.cuda.graph(graph):
        out = up(source, **dial)
    for pixels in frames[1:]:
        expected = up(pixels, **dial)
        up(pixels, eta=0.01)  # another table must not reach the graph
        source.copy_(pixels)
        graph.replay()
        assert torch.equal(out, expected)


def test_an_infinite_pixel_in_a_captured_graph_leaves_cuda_usable(gpu):
    up, source = Upscaler(random_model()), frame(0, gpu.device) / 255
    graph = torch.cuda.CUDAGraph()
    up(source)
    with torch.cuda.graph(graph):
        out = up(source)
    source[:, 5, 5] = math.inf
    graph.replay()
    assert torch.equal(out, up(source.clamp(max=1.5)))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_budget_cannot_be_captured(gpu):
    up, source = Upscaler(random_model()), frame(0, gpu.device)
    up(source)
    with (
        pytest.raises(RuntimeError, match="cannot capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        up(source, budget=0.5)


@both_paths
def test_threads_with_their_own_streams_get_the_same_results(gpu, backbone):
    model = random_model(backbone)
    frames = [frame(seed, gpu.device, (60 + 9 * seed, 90)) for seed in range(8)]
    expected = [Upscaler(model)(pixels, math.inf).cpu() for pixels in frames]
    shared = Upscaler(model)

    def work(pixels):
        with torch.cuda.stream(torch.cuda.Stream()):
            return shared(pixels, math.inf).cpu()

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(work, frames * 4), expected * 4))


def test_a_tensor_runs_on_its_own_device(gpu):
    up, last = Upscaler(random_model()), torch.device("cuda", torch.cuda.device_count() - 1)
    result = up(frame(0, last), math.inf)
    assert (result.device, torch.cuda.current_device()) == (last, 0)
    assert torch.equal(result.cpu(), up(frame(0, gpu.device), math.inf).cpu())


def test_an_array_goes_to_the_gpu_and_back(gpu):
    model, pixels = random_model(), patchy_image(50, 70)
    result = Upscaler(model, device="cuda")(pixels, math.inf)
    assert isinstance(result, np.ndarray)
    assert largest_difference(result, Upscaler(model)(pixels, math.inf)) <= 1
