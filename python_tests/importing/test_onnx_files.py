"""ONNX files: torch's exports, graphs written by hand, and our own."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from agreement import run_onnx_runtime
from onnx import helper
from random_graphs import random_graph, random_operations
from support import largest_difference, random_model
from torch import nn
from torch_families import (
    Compact,
    Esrgan,
    Span,
    assert_runs_as,
    assert_runs_as_module,
    conv,
    lively,
    noise,
)

from armcuda import Upscaler
from armcuda.export import export_model
from armcuda.models.catalogue import open_model
from armcuda.models.importing.recognising import ESRGAN_CONTEXT
from armcuda.networks.to_onnx import OnnxNodes

pytestmark = pytest.mark.filterwarnings("ignore")  # torch's exporter has many


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


class Assorted(nn.Module):
    """Common operations that the three families lack."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(conv(3, 8, 5, padding_mode="reflect"), nn.Tanh())
        self.norm = nn.BatchNorm2d(8)
        self.row, self.column = (nn.Conv2d(4, 4, k, padding="same") for k in ((1, 3), (3, 1)))
        self.dilated = conv(4, 4, padding=2, dilation=2, groups=2, padding_mode="replicate")
        self.mask, self.last = conv(8, 1), nn.ConvTranspose2d(8, 3, 4, 2, 1)

    def forward(self, image):
        a, b = self.norm(self.first((image - 0.5) / 0.25)).split(4, 1)
        x = torch.cat([self.column(self.row(a).relu()), F.relu6(self.dilated(b[:, :4]))], 1)
        x = self.last(x * self.mask(x).sigmoid())
        size = (image.shape[2] * 2, image.shape[3] * 2)
        return (x - F.interpolate(image, size, mode="bicubic") * 0.1).clamp(0, 1)


def export(network, path, dynamic=True, opset=17, channels=3, dtype=torch.float32):
    axes = {"input": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    example = torch.zeros(1, channels, 8, 16, dtype=dtype)
    options = {"input_names": ["input"], "dynamic_axes": axes, "opset_version": opset}
    torch.onnx.export(network, example, path, dynamo=False, **options)


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(
    ("make", "opset"),
    [
        (Compact, 9),
        (Compact, 10),
        (Compact, 20),
        (Span, 14),
        (lambda: Esrgan(fold=2, blocks=1), 11),
        (Assorted, 11),
        (Assorted, 18),
    ],
)
def test_torchs_exports_run_at_any_size(path, make, opset, dynamic):
    network = lively(make())
    export(network, path, dynamic, opset)
    assert_runs_as_module(path, network)


def test_spans_training_branches_become_one_layer(path):
    export(lively(Span()), path)
    assert len(open_model(path).programs()[0].instructions) == 22


def test_fp16_and_grey(path):
    network = lively(Compact(3, 1), 1).half()
    export(network, path, channels=1, dtype=torch.float16)
    assert_runs_as_module(path, network.float(), 1)


def test_esrgan_is_known_by_its_graph_and_in_our_export(path):
    export(Esrgan(blocks=4).eval(), path)
    export_model(open_model(path), 1, path.with_name("ours.onnx"))
    assert {open_model(each).context for each in path.parent.iterdir()} == {ESRGAN_CONTEXT}


@pytest.mark.parametrize("make", [random_graph, random_operations])
@pytest.mark.parametrize("seed", range(25))
def test_our_exports_open_again(path, make, seed):
    model = random_model(make(seed), seed=seed)
    export_model(model, 1, path)
    image = torch.tensor(noise(model.graph.channels, 13, 18))
    assert (
        largest_difference(
            Upscaler(path, precision="fp32")(image),
            Upscaler(model, precision="fp32")(image, branch=1),
        )
        < 2e-4
    )


def write(path, operations):
    """`operations(add, x)` follow a convolution to 12 channels."""
    nodes = OnnxNodes()
    x = nodes.add("Conv", "image", weights(12, 3, 3, 3), np.full(12, 0.5, "f"), pads=[1] * 4)
    source, result = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, None, None])
        for name in ("image", operations(nodes.add, x))
    )
    onnx.save(nodes.model("test", source, result), path)


def weights(*shape):
    return np.random.default_rng(0).normal(0, 0.3 / np.sqrt(np.prod(shape[1:])), shape).astype("f")


def to_rgb(add, x, channels=12, side=3, **attributes):
    attributes = attributes or {"pads": [side // 2] * 4}
    return add("Conv", x, weights(3, channels, side, side), np.full(3, 0.5, "f"), **attributes)


def resized(factor, **attributes):
    scales = np.array([1, 1, factor, factor], "f")
    return lambda add, x: add("Resize", to_rgb(add, x), "", scales, **attributes)


def transposed(side, stride, **attributes):
    kernels, bias = weights(12, 3, side, side), np.full(3, 0.5, "f")
    return lambda add, x: add("ConvTranspose", x, kernels, bias, strides=[stride] * 2, **attributes)


def padded(add, x, margins=(1, 1, 1, 1), mode="edge"):
    return add("Pad", x, np.array([0, 0, *margins[:2], 0, 0, *margins[2:]]), mode=mode)


AS_ONNX_RUNTIME = {
    "TensorFlow's shuffle": lambda add, x: add("DepthToSpace", x, blocksize=2),
    "TensorFlow's unshuffle, after constants": lambda add, _: add(
        "DepthToSpace",
        add(
            "Conv",
            add("SpaceToDepth", add("Mul", "image", 9 * weights(3, 1, 1)), blocksize=2),
            weights(12, 12, 1, 1),
            np.full(12, 0.5, "f"),
        ),
        blocksize=2,
    ),
    "an even kernel": lambda add, x: to_rgb(add, x, side=4, auto_pad="SAME_UPPER"),
    "padded the other way": lambda add, x: to_rgb(add, x, side=2, auto_pad="SAME_LOWER"),
    "one pad for two layers": lambda add, x: to_rgb(
        add, add("Conv", padded(add, x, [2] * 4), weights(5, 12, 3, 3)), 5, pads=[0] * 4
    ),
    "a padded 1x1 layer": lambda add, x: to_rgb(
        add, add("Conv", x, weights(5, 12, 1, 1), np.ones(5, "f"), pads=[1] * 4), 5, pads=[0] * 4
    ),
    "bounds": lambda add, x: add(
        "Min", np.float32(0.6), add("Max", to_rgb(add, x), np.float32(0.4))
    ),
    "a constant less a value": lambda add, x: add("Sub", np.float32(1), to_rgb(add, x)),
    "nearest by 3": resized(3),
    "nearest from the corner": resized(2, coordinate_transformation_mode="asymmetric"),
    "linear": resized(3, mode="linear"),
    "transposed without overlap": transposed(2, 2),
    "transposed by 3": transposed(9, 3, pads=[4] * 4, output_padding=[2, 2]),
    "transposed by 4": transposed(8, 4, pads=[2] * 4),
}


@pytest.mark.parametrize("case", AS_ONNX_RUNTIME)
def test_operations_agree_with_onnx_runtime(path, case):
    write(path, AS_ONNX_RUNTIME[case])
    assert_runs_as(path, run_onnx_runtime(path, noise()), noise())


REFUSED = {
    "the operations MatMul, Softmax": lambda add, x: add("Softmax", add("MatMul", x, x)),
    "strides = .2, 2.": lambda add, x: to_rgb(add, x, strides=[2, 2]),
    "without padding": lambda add, x: to_rgb(add, x, pads=[0] * 4),
    "padding that no convolution": lambda add, x: add("Relu", padded(add, to_rgb(add, x))),
    "differs from side to side": lambda add, x: padded(add, x, (0, 0, 1, 1)),
    "over 9 pixels wide": lambda add, x: to_rgb(add, x, side=11),
    "align_corners": resized(2, mode="linear", coordinate_transformation_mode="align_corners"),
    "asymmetric and round": resized(4, coordinate_transformation_mode="asymmetric"),
    "cubic_coeff_a = -0.5": resized(2, mode="cubic", cubic_coeff_a=-0.5),
    "resize by 0.5": resized(0.5),
    "no whole factor": resized(1.5),
    "Transpose, other than": lambda add, x: add("Transpose", to_rgb(add, x), perm=[0, 1, 3, 2]),
    "varies over the picture": lambda add, x: add("Add", to_rgb(add, x), np.ones(3, "f")),
    "division by a value": lambda add, x: add("Div", x, x),
    "a result of 12 channels": lambda add, x: x,
    "Relu with novelty": lambda add, x: add("Relu", x, novelty=1),
    "computed constants": lambda add, x: add("ConstantOfShape", np.array([2**20, 2**20])),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_refusals_name_the_operation(path, complaint):
    write(path, REFUSED[complaint])
    with pytest.raises(ValueError, match=f"needs what armcuda lacks: .*{complaint}"):
        open_model(path, backend="native")


def test_no_other_file_is_read(path):
    write(path, to_rgb)
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(ValueError, match="weights in another file, which is never read"):
        open_model(path)
