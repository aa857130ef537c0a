"""Finds products that one instruction can make, though they read its sum twice."""

from __future__ import annotations

from dataclasses import dataclass

from armcuda.networks.graph import Graph
from armcuda.networks.nodes import Activate, Add, Affine, Multiply


@dataclass(frozen=True)
class Gate:
    """`(sum + addend) * (activation(sum) + shift)`, as in SPAN.

    Without an addend it is SiLU, which exporters write as `sum * sigmoid(sum)`.
    """

    sum: int
    addend: int | None
    activation: Activate
    shift: tuple[float, ...]
    inner: tuple[int, ...]  # the values on the way, which nothing else reads


def find_gates(graph: Graph) -> dict[int, Gate]:
    """By the value that each makes."""
    gates = {}
    for value, node in enumerate(graph.nodes, 1):
        if isinstance(node, Multiply):
            first, second = node.operands
            if gate := _gate(graph, first, second) or _gate(graph, second, first):
                gates[value] = gate
    return gates


def _gate(graph: Graph, carried: int, attention: int) -> Gate | None:
    inner = [attention]
    shift: tuple[float, ...] = (0.0,)
    node = graph.maker(attention)
    if isinstance(node, Affine) and set(node.scale) == {1}:
        inner.append(node.source)
        shift, node = node.shift, graph.maker(node.source)
    if not isinstance(node, Activate) or len(graph.readers[node.source]) != 2:
        return None
    addend, addition = None, graph.maker(carried)
    if isinstance(addition, Add) and node.source in addition.operands:
        addend = sum(addition.operands) - node.source
        inner.append(carried)
    elif carried != node.source or node.function != "sigmoid" or node.centred or any(shift):
        return None
    if any(len(graph.readers[value]) > 1 for value in inner):
        return None
    return Gate(node.source, addend, node, shift, tuple(inner))
