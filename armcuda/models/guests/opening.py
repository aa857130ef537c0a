"""Makes guests: of a file's contents, of a torch module, and of our own graphs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from armcuda.extras import require_extra
from armcuda.models.container import Tensors, with_prefix
from armcuda.models.guests.model import Guest, GuestModel, probed
from armcuda.models.guests.ncnn_network import NcnnNetwork
from armcuda.models.guests.network import Network, SizeRules, Work
from armcuda.models.importing.errors import blaming, intact, one_line
from armcuda.models.model import Model
from armcuda.models.tables import Tables
from armcuda.networks.lowering import lower
from armcuda.networks.to_ncnn import smallest_side, to_ncnn


def network_type(runtime: str) -> type[Network]:
    """Imports it, which is slow for torch and ONNX."""
    if runtime == "torch":
        from armcuda.models.guests.torch_network import ModuleNetwork

        return ModuleNetwork
    if runtime == "onnx":
        from armcuda.models.guests.onnx_network import OnnxNetwork

        return OnnxNetwork
    return NcnnNetwork


def guest_model(kind: str, contents: Tensors, path: Path, lacks: str) -> GuestModel:
    """`lacks` says what keeps it off our own kernels."""
    user = f"{path}, which has {one_line(lacks)},"
    if kind == "spandrel":
        require_extra(kind, user)
        from armcuda.models.guests.torch_network import SpandrelNetwork

        network: Network = SpandrelNetwork(contents)
    else:
        # A file that would be refused anyway is not worth an install.
        network = file_network(kind, contents)
        require_extra(kind, user)
    return GuestModel(probed(network, str(path)), one_line(lacks))


def stored_guest(tensors: Tensors, description: dict[str, Any], path: Path) -> GuestModel:
    """From a model file of ours, which is trusted no more than the file that it was made from."""
    with blaming(path):
        contents = with_prefix(tensors, "guest/")
        model = guest_model(description["guest"], contents, path, description["lacks"])
        tables = Tables.from_stored(tensors, description["routing"])
        return replace(model, tables=tables, training=dict(description["training"]))


def file_network(kind: str, contents: Tensors) -> Network:
    """Of ONNX or ncnn, whose files can be read without their runtimes."""
    if kind == "ncnn":
        return NcnnNetwork(contents["param"].tobytes().decode(), contents["data"].tobytes())
    intact(kind == "onnx", "its kind of guest is unknown: upgrade armcuda")
    from armcuda.models.guests.onnx_network import OnnxNetwork  # slow to import

    return OnnxNetwork(contents["data"].tobytes())


def module_model(module: Any) -> GuestModel:
    from armcuda.models.guests.torch_network import ModuleNetwork

    network = ModuleNetwork(module)
    try:
        return GuestModel(probed(network, network.architecture), "torch modules")
    except ValueError as error:
        raise ValueError(f"the module {network.architecture} cannot run: {error}") from error


def branch_as_guest(model: Model, branch: int, runtime: str) -> Guest:
    """One width of a graph, for a device that only another runtime reaches."""
    graph = model.graph
    program = lower(graph, model.weights, branch, model.context, keep_grey=True)
    network: Network
    if runtime == "torch":
        from armcuda.models.guests.torch_network import BranchModule, ModuleNetwork

        network = ModuleNetwork(BranchModule(model, branch))
    elif runtime == "onnx":
        from armcuda.models.guests.onnx_network import OnnxNetwork
        from armcuda.networks.to_onnx import to_onnx

        network = OnnxNetwork(to_onnx(program, model.architecture, branch))
    else:
        network = NcnnNetwork(*to_ncnn(program))
    largest = max(each.channels[branch - 1] * each.zoom**2 for each in graph.shapes)
    work = Work(model.multiply_adds(branch), 4 * largest / graph.fold**2)
    rules = SizeRules(minimum=smallest_side(program), window=graph.fold)
    radius = None if model.cuts_context else model.reach
    return Guest(network, model.scale, model.channels, rules, work, radius=radius)
