"""A file of another framework as a model."""

from __future__ import annotations

from pathlib import Path

from armcuda.models.importing.context import imported_context
from armcuda.models.importing.errors import blaming
from armcuda.models.importing.families import authors, compact, esrgan, span
from armcuda.models.importing.ncnn_layers import import_ncnn
from armcuda.models.importing.state_dict import safetensors_state_dict, torch_state_dict
from armcuda.models.importing.trace import Network
from armcuda.models.model import Model

TORCH_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin")
FAMILIES = (compact, span, esrgan)
# What a failed download leaves under a model's name.
STAND_INS = {
    b"version https://git-lfs": "a Git LFS pointer",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
}


def import_model(path: Path) -> Model:
    """A name that says no other format is taken for safetensors."""
    suffix = path.suffix.lower()
    _refuse_failed_download(path)
    if suffix == ".bin" and path.with_suffix(".param").is_file():
        return import_model(path.with_suffix(".param"))
    if suffix not in (".param", ".onnx"):
        return _import_state_dict(path)
    with blaming(path):
        if suffix == ".param":
            return _model(path, import_ncnn(path))
        from armcuda.models.importing.onnx_operations import import_onnx  # slow to import

        return _model(path, import_onnx(path))


def _import_state_dict(path: Path) -> Model:
    opened = torch_state_dict if path.suffix.lower() in TORCH_SUFFIXES else safetensors_state_dict
    with blaming(path), opened(path) as state:
        for family in FAMILIES:
            if family.recognises(state):
                network = family.build(state)
                state.check_all_used(family.NAME)
                return _model(path, network)
        supernet = authors.build(state) if authors.recognises(state) else None
    if supernet is None:
        raise ValueError(
            f"{path} is not an armcuda model, nor of a family that armcuda knows: "
            f"{', '.join(family.NAME for family in FAMILIES)}, and the ARM authors' FSRCNN, CARN "
            "and SRResNet. Other convolutional networks may run from ONNX or ncnn files"
        )
    (graph, weights), state_file = supernet, path.with_suffix(".state")
    tables = authors.authors_tables(state_file) if state_file.exists() else None
    with blaming(path):
        return Model(graph, weights, authors.authors_context(graph), tables, {"source": path.name})


def _model(path: Path, network: Network) -> Model:
    graph, weights = network
    return Model(graph, weights, imported_context(graph), training={"source": path.name})


def _refuse_failed_download(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(256).lstrip().lower()
    for mark, what in STAND_INS.items():
        if start.startswith(mark):
            raise ValueError(f"{path} is {what}, not a model: download the file itself")
