"""How much work a subnet does, and how much context each of its layers needs."""

from __future__ import annotations

import math

from armcuda.networks.graph import Graph, Layer
from armcuda.networks.nodes import INPUT, Conv, Node, Resize

PAPER_PATCH = 32
RESIZE_RADII = {"nearest": 0, "bilinear": 1, "bicubic": 2}


def layer_multiply_adds(graph: Graph, layer: Layer, branch: int) -> int:
    """Direct-form multiply-adds for one pixel of the layer's source."""
    return math.prod(graph.weight_shape(layer.conv, branch))


def multiply_adds(graph: Graph, branch: int) -> int:
    """Direct-form multiply-adds for one pixel of the image. Interpolation counts as none."""
    if branch == 0:
        return 0
    work = sum(layer_multiply_adds(graph, layer, branch) * layer.zoom**2 for layer in graph.layers)
    return math.ceil(work / graph.fold**2)


def paper_flops(graph: Graph, branch: int) -> int:
    """The ARM paper's count for one patch, which takes a transposed layer at its output's size."""
    if branch == 0:
        return 0
    per_pixel = sum(
        layer_multiply_adds(graph, layer, branch) * graph.shapes[layer.value].zoom ** 2
        for layer in graph.layers
    )
    return 2 * per_pixel * PAPER_PATCH**2 // graph.fold**2


def parameter_count(graph: Graph) -> int:
    return sum(math.prod(shape) for shape in graph.parameter_shapes().values())


def receptive_radius(graph: Graph) -> int:
    """How many pixels of the image around each one decide its result."""
    return _reaches(graph)[INPUT]


def halos(graph: Graph, context: int) -> list[int]:
    """How far beyond a region each layer is computed, in pixels of its source.

    No layer goes further than `context` pixels of the image.
    """
    reaches = _reaches(graph)
    return [
        min(
            math.ceil(reaches[layer.value] / layer.conv.transposed_stride),
            math.ceil(context * layer.zoom / graph.fold),
        )
        for layer in graph.layers
    ]


def _reaches(graph: Graph) -> list[int]:
    """How far beyond a region each value is needed for an exact result, in its own pixels."""
    reaches = [0] * (len(graph.nodes) + 1)
    for value, node in reversed(list(enumerate(graph.nodes, 1))):
        for operand in node.operands:
            ratio = graph.shapes[operand].zoom / graph.shapes[value].zoom
            needed = math.ceil(reaches[value] * ratio - 1e-9) + _radius(node)
            reaches[operand] = max(reaches[operand], needed)
    return reaches


def _radius(node: Node) -> int:
    if isinstance(node, Resize):
        return RESIZE_RADII[node.mode]
    return node.radius if isinstance(node, Conv) else 0
