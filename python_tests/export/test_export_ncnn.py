"""Programs in ncnn itself, and read back by our importer, against the native engine."""

import ncnn
import numpy as np
import pytest
import torch
from random_graphs import random_graph, random_operations
from support import largest_difference, random_model

from armcuda import Upscaler
from armcuda.export import export_model
from armcuda.models.catalogue import open_model, shipped_models
from armcuda.networks.supernet import Supernet
from armcuda.networks.to_ncnn import smallest_side, to_ncnn

# What `src/CMakeLists.txt` of upscayl-ncnn builds, of the layers that we could use.
UPSCAYL_LAYERS = {
    *("BinaryOp", "Clip", "Concat", "Convolution", "ConvolutionDepthWise", "Crop", "Eltwise"),
    *("Input", "Interp", "Padding", "PixelShuffle", "PReLU", "Reorg", "Sigmoid", "Split"),
}
GRAPHS = [*map(random_operations, range(30)), *map(random_graph, range(6))]


def noise(height, width, channels=3):
    return np.random.default_rng(height).random((1, channels, height, width), np.float32)


def run_ncnn(path, image):
    """By the blob names that Upscayl asks for."""
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    assert net.load_param(str(path)) == net.load_model(str(path.with_suffix(".bin"))) == 0
    with net.create_extractor() as extractor:
        assert extractor.input("data", ncnn.Mat(image[0]).clone()) == 0
        return np.array(extractor.extract("output")[1])[None].clip(0, 1)


def in_ncnn(folder, files, image):
    (folder / "a.param").write_text(files.param)
    (folder / "a.bin").write_bytes(files.weights)
    return run_ncnn(folder / "a.param", image)


def in_our_engine(model, image, branch=-1, **options):
    return Upscaler(model, precision="fp32", **options)(torch.tensor(image), branch=branch)


def layer_kinds(param):
    return {line.split()[0] for line in param.splitlines()[2:]}


@pytest.mark.parametrize("index", range(len(GRAPHS)))
def test_any_program_runs_in_ncnn_at_any_size_and_strength(tmp_path, index):
    model, strength = random_model(GRAPHS[index], seed=index), (1.0, 0.6)[index % 3 == 0]
    program = model.programs(strength)[0]
    side = smallest_side(program)
    for for_upscayl, image in ((True, noise(17, 22)), (False, noise(side, side + 1))):
        files = to_ncnn(program, for_upscayl)
        expected = in_our_engine(model, image, 1, strength=strength)
        assert largest_difference(in_ncnn(tmp_path, files, image), expected) < 3e-4
        assert not for_upscayl or layer_kinds(files.param) <= UPSCAYL_LAYERS


def test_a_grey_program_takes_and_makes_one_channel(tmp_path):
    model, image = random_model("video", 3), noise(9, 14, 1)
    expected = Supernet(model.graph, model.weights)(torch.tensor(image), 2).detach().clamp(0, 1)
    files = to_ncnn(model.programs(keep_grey=True)[-1])
    assert largest_difference(in_ncnn(tmp_path, files, image), expected) < 2e-4


@pytest.mark.filterwarnings("ignore:.*does not enlarge a test picture")
@pytest.mark.parametrize("index", range(len(GRAPHS)))
def test_our_importer_reads_an_export_back(tmp_path, index):
    model, image = random_model(GRAPHS[index], seed=index), noise(17, 22)
    export_model(model, 1, tmp_path / "a.param")
    again = open_model(tmp_path / "a.param")
    assert again.runtime == "native"
    assert largest_difference(in_our_engine(again, image), in_our_engine(model, image, 1)) < 3e-4


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_models_have_the_form_that_upscayl_loads(tmp_path, name):
    model, image, path = open_model(name), noise(11, 13), tmp_path / "a.param"
    for branch in (0, -1):
        export_model(model, branch, path)
        assert layer_kinds(path.read_text()) <= UPSCAYL_LAYERS
        expected = in_our_engine(model, image, branch)
        assert largest_difference(run_ncnn(path, image), expected) < 2e-4
        assert largest_difference(in_our_engine(open_model(path), image), expected) < 2e-4
