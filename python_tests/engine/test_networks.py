"""Graphs, their costs, and their lowering."""

import copy
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from random_graphs import random_graph, random_operations
from support import random_model, random_weights

from armcuda.networks.backbones import BACKBONES, backbone_graph
from armcuda.networks.builder import build_graph
from armcuda.networks.costs import multiply_adds, paper_flops, parameter_count, receptive_radius
from armcuda.networks.graph import Graph
from armcuda.networks.kernel_algebra import sub_pixel_kernels
from armcuda.networks.nodes import Conv
from armcuda.networks.program import Activation, Skip
from armcuda.networks.supernet import Supernet


@pytest.mark.parametrize(
    ("backbone", "megaflops", "parameters"),
    [
        ("fsrcnn", [141, 305, 468], 25_000),
        ("carn", [380, 772, 1155], 295_000),
        ("srresnet", [1658, 3438, 5194], 1_500_000),
    ],
)
def test_the_papers_flops_and_parameters(backbone, megaflops, parameters):
    graph = backbone_graph(backbone, 4)
    assert [round(paper_flops(graph, branch) / 1e6) for branch in (1, 2, 3)] == megaflops
    assert parameter_count(graph) == pytest.approx(parameters, rel=0.02)
    assert parameter_count(graph) == sum(each.numel() for each in Supernet(graph).parameters())


def test_fsrcnn_is_routed_on_its_real_work():
    graph = backbone_graph("fsrcnn", 4)
    assert [multiply_adds(graph, branch) for branch in range(4)] == [0, 10_656, 17_496, 24_336]


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_convolution_between_shuffles_is_a_periodic_convolution(factor):
    generator = torch.Generator().manual_seed(factor)
    image = torch.rand(1, 2, 5 * factor, 7 * factor, generator=generator, dtype=torch.float64)
    weight = torch.randn(3 * factor**2, 2 * factor**2, 3, 3, generator=generator).double()
    shuffled = F.pixel_shuffle(
        F.conv2d(F.pixel_unshuffle(image, factor), weight, padding=1), factor
    )

    # Each output pixel has the full-size kernel of its phase, laid over its block's neighbours.
    kernels = F.pixel_shuffle(weight, factor).unflatten(0, (3, factor, factor))
    padded, periodic = F.pad(image[0], [factor] * 4), torch.empty_like(shuffled)
    for y, x in np.ndindex(*image.shape[2:]):
        top, left = y - y % factor, x - x % factor
        window = padded[:, top : top + 3 * factor, left : left + 3 * factor]
        periodic[0, :, y, x] = (kernels[:, y % factor, x % factor] * window).sum((1, 2, 3))
    torch.testing.assert_close(shuffled, periodic)


@pytest.mark.parametrize("stride", [2, 3, 4])
@pytest.mark.parametrize("kernel", [5, 7, 9])
def test_a_transposed_convolution_is_a_convolution_and_a_shuffle(stride, kernel):
    layer = Conv(0, "up", (2,), kernel, transposed_stride=stride)
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(3, 2, kernel, kernel, generator=generator)
    image = torch.rand(1, 3, 5, 7, generator=generator)
    whole = F.conv_transpose2d(image, weight, stride=stride)
    start = layer.transposed_padding
    expected = F.pad(whole, (0, stride, 0, stride))[..., start:, start:][
        ..., : 5 * stride, : 7 * stride
    ]
    rewritten = F.conv2d(
        image, torch.tensor(sub_pixel_kernels(weight.numpy(), stride, [start] * 4)), padding="same"
    )
    torch.testing.assert_close(F.pixel_shuffle(rewritten, stride), expected)


@pytest.mark.parametrize("backbone", ["plain", "espcn", "fsrcnn", "carn"])
def test_the_receptive_radius_is_how_far_a_gradient_reaches(backbone):
    model = random_model(backbone, 4, widths=(16,))
    radius = receptive_radius(model.graph)
    image = torch.rand(1, 3, 1, 2 * radius + 5, generator=torch.Generator().manual_seed(0)).double()
    image.requires_grad_()
    centre = 4 * (radius + 2)
    Supernet(model.graph, model.weights).double()(image)[..., centre : centre + 4].sum().backward()
    assert image.grad.abs().sum((0, 1, 2)).nonzero().flatten().tolist() == [
        *range(2, 2 * radius + 3)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_the_unshuffled_result_is_the_result(seed):
    graph = random_graph(seed) if seed >= 3 else backbone_graph("plain", seed + 2)
    supernet = Supernet(graph, random_weights(graph, seed))
    image = torch.rand(2, 3, 7, 9, generator=torch.Generator().manual_seed(seed))
    shuffled = F.pixel_shuffle(
        supernet.learned_part(image, 1) + supernet.fixed_part(image), graph.scale
    )
    torch.testing.assert_close(shuffled, supernet(image, 1))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_graph_survives_its_description(backbone):
    graph = backbone_graph(backbone, 3)
    assert Graph.from_dict(graph.to_dict()) == graph


def test_every_operation_survives_json():
    for graph in map(random_operations, range(40)):
        assert Graph.from_dict(json.loads(json.dumps(graph.to_dict()))) == graph


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("source", 50, "not yet made"),
        ("source", -1, "not yet made"),
        ("source", 1, "nothing uses"),
        ("channels", [8, 16, 10**9], "channels"),
        ("channels", [8], "channels"),
        ("kernel", 4, "odd kernel"),
        ("kernel", "3", "odd kernel"),
        ("groups", 3, "do not divide"),
        ("groups", 0, "groups"),
        ("stride", 2, "scale"),
        ("kind", "gelu", "'gelu' is unknown"),
        ("name", "first", "differ in shape"),
        ("name", "a.b", "letters"),
        ("name", None, "malformed"),
        ("unknown", 1, "malformed"),
    ],
)
def test_a_damaged_description_names_its_fault(field, value, cause):
    description = copy.deepcopy(backbone_graph("plain", 4).to_dict())
    next(node for node in description["nodes"] if node.get("name") == "inner0")[field] = value
    with pytest.raises(ValueError, match=cause):
        Graph.from_dict(description)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda net, x: net.activate(x, "gelu"), "activation"),
        (lambda net, x: net.activate(x, "leaky", float("nan")), "finite slope"),
        (lambda net, x: x + net.image, "another number of channels"),
        (lambda net, x: x * net.resize(x, 2), "different sizes"),
        (lambda net, x: x * [1, 2, 3], "one for each channel"),
        (lambda net, x: x + float("inf"), "finite constants"),
        (lambda net, x: net.clip(x, 1, 0), "the lower first"),
        (lambda net, x: net.pad(x, "wrap"), "padding"),
        (lambda net, x: net.shuffle(x, 3), "multiple of 9"),
        (lambda net, x: net.unshuffle(x, 2), "only the image"),
        (lambda net, x: net.conv(1, 4), "values that this builder made"),
    ],
)
def test_a_wrong_operation_names_its_fault(step, cause):
    def backbone(net, width, scale):
        net.conv(step(net, net.conv(net.image, width)), 3, upscale=scale)

    with pytest.raises(ValueError, match=cause):
        build_graph(backbone, [4], 2, "mine")


def test_a_small_description_cannot_ask_for_huge_identity_kernels():
    def backbone(net, width, scale):
        x = net.conv(net.image, width, 1)
        for _ in range(20):
            x = net.sigmoid(x)
        net.conv(x, 3, 1)

    with pytest.raises(ValueError, match="weights"):
        build_graph(backbone, [4096], 1, "wide")


def test_arithmetic_on_values_is_that_of_their_pixels():
    def formula(x, y):
        return 1 - (x * y + x / 4 - y) * 0.5 + 2 * -y

    def backbone(net, width, scale):
        formula(net.image, net.conv(net.image, 3, 1, name="mix", bias=False))

    mix = np.random.default_rng(0).normal(size=(3, 3, 1, 1)).astype(np.float32)
    supernet = Supernet(build_graph(backbone, [1], 1, "mine"), {"mix.weight": mix})
    image = torch.rand(1, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(supernet(image), formula(image, F.conv2d(image, torch.tensor(mix))))


def compact(net, width, scale):
    x = net.prelu(net.conv((net.image - (0.4, 0.5, 0.3)) * 255, width))
    net.clip(net.conv(x, 3, upscale=scale) + net.resize(net.image, scale))


def dense_blocks(net, width, scale):
    first = x = net.conv(net.unshuffle(net.image, 2), width)
    for _ in range(2):
        x = net.conv([x, net.conv(x, 4, 3, "leaky")], width) * 0.2 + x
    x = net.conv(x * 0.2 + first, width) + first
    net.conv(net.conv(net.resize(x, 2 * scale), width, 3, "leaky"), 3)


@pytest.mark.parametrize("backbone", [compact, dense_blocks, *(b for b, _ in BACKBONES.values())])
def test_usual_networks_lower_to_one_instruction_for_each_layer(backbone):
    model = random_model(build_graph(backbone, [8], 2, "usual"))
    for strength in (1, 0.5) if backbone is compact else (1,):
        assert len(model.programs(strength)[0].instructions) == len(model.graph.layers)


def test_a_gate_and_a_nearest_skip_are_fused():
    instructions = random_model("span", widths=[8]).programs()[0].instructions
    assert [step.activation for step in instructions if step.gate_adds_sum] == [
        Activation.SIGMOID
    ] * 6
    assert random_model(build_graph(compact, [8], 2, "usual")).programs()[0].skip == Skip.NEAREST


def test_a_backbone_may_change_only_its_channels_with_the_width():
    def deeper_when_wider(net, width, scale):
        x = net.conv(net.image, width) if width > 4 else net.image
        net.conv(x, 3, upscale=scale)

    with pytest.raises(ValueError, match="only its channel counts"):
        build_graph(deeper_when_wider, (4, 8), 2, "mine")
