"""Knows an imported network by its structure, as ONNX and ncnn files do not name it."""

from __future__ import annotations

from armcuda.models.model import MAX_CONTEXT
from armcuda.networks.costs import receptive_radius
from armcuda.networks.gates import find_gates
from armcuda.networks.graph import Graph
from armcuda.networks.nodes import Activate, Concat

# ESRGAN reads 350 pixels around each. On the hardest picture tried, realesrgan-x4plus came within
# 44 dB of its whole result with 16 of them, 50 dB with 32, 56 dB with 48 and 57 dB with 64.
ESRGAN_CONTEXT = 48
DENSE_BLOCK_LAYERS = 5
SPAN_BLOCKS = 6


def architecture(graph: Graph) -> str:
    if _is_esrgan(graph):
        return "ESRGAN"
    if sum(gate.addend is not None for gate in find_gates(graph).values()) == SPAN_BLOCKS:
        return "SPAN"
    prelus = sum(isinstance(node, Activate) and node.per_channel for node in graph.nodes)
    is_stack = all(len(readers) <= 1 for readers in graph.readers[1:])
    return "Compact" if is_stack and prelus == len(graph.layers) - 1 > 0 else graph.backbone


def imported_context(graph: Graph) -> int:
    """How far around a region it is computed."""
    longest = ESRGAN_CONTEXT * graph.fold if _is_esrgan(graph) else MAX_CONTEXT
    return min(receptive_radius(graph), longest)


def _is_esrgan(graph: Graph) -> bool:
    """Whether most layers are in dense blocks of five: each reads all before it in its block."""
    sources = (graph.maker(layer.conv.source) for layer in graph.layers)
    parts = [len(source.operands) if isinstance(source, Concat) else 1 for source in sources]
    blocks = parts.count(DENSE_BLOCK_LAYERS)
    return max(parts) == DENSE_BLOCK_LAYERS and 2 * blocks * DENSE_BLOCK_LAYERS > len(parts)
