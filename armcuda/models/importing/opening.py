"""Another framework's file as a model: on our kernels if they can run it, or else as a guest."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from armcuda.models.any_model import AnyModel
from armcuda.models.container import Tensors
from armcuda.models.importing.builder import Imported
from armcuda.models.importing.checking import checked_model
from armcuda.models.importing.errors import UnsupportedError, blaming, check_weight_bytes, one_line
from armcuda.models.importing.families import authors, compact, esrgan, span
from armcuda.models.importing.ncnn_file import read_param, weights_beside
from armcuda.models.importing.ncnn_layers import import_ncnn
from armcuda.models.importing.recognising import architecture, imported_context
from armcuda.models.importing.state_dict import StateDict, safetensors_state_dict, torch_state_dict
from armcuda.models.model import Model
from armcuda.networks.node_checks import InvalidNetworkError

TORCH_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin")
FAMILIES = (compact, span, esrgan)
# What a failed download leaves under a model's name.
FAILED_DOWNLOADS = {
    b"version https://git-lfs": "a Git LFS pointer",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
}
# An importer that meets an operation in a form that it does not expect raises any of these.
LACKS = (UnsupportedError, InvalidNetworkError, LookupError, TypeError, AttributeError)


class ForeignFile:
    """`kind` names the guest that takes such a file, and the extra that installs it."""

    def __init__(self, path: Path) -> None:
        _refuse_failed_download(path)
        if path.suffix.lower() == ".bin" and path.with_suffix(".param").is_file():
            _refuse_failed_download(path := path.with_suffix(".param"))
        self.path = path
        self.kind = {".param": "ncnn", ".onnx": "onnx"}.get(path.suffix.lower(), "spandrel")

    def open(self, allow_guest: bool = True) -> AnyModel:
        with blaming(self.path):
            try:
                readings = self.readings()
            except LACKS as error:
                if not allow_guest:
                    raise
                lacks = lack_in_words(error)
            else:
                return checked_model(readings, str(self.path))
            from armcuda.models.guests.opening import guest_model  # which most runs do not need

            model = guest_model(self.kind, self.contents(), self.path, lacks)
            return replace(model, training={"source": self.path.name})

    def readings(self) -> list[Model]:
        """The graphs that the file may stand for, the usual one first."""
        if self.kind == "ncnn":
            return [self._model(import_ncnn(self.path))]
        if self.kind == "onnx":
            from armcuda.models.importing.onnx_operations import import_onnx  # slow to import

            return [self._model(import_onnx(self.path))]
        with self._state_dict() as state:
            for family in FAMILIES:
                if family.recognises(state):
                    networks = family.build(state)
                    state.check_all_used(family.NAME)
                    return list(map(self._model, networks))
            if not authors.recognises(state):
                names = ", ".join(family.NAME for family in FAMILIES)
                raise UnsupportedError(f"an architecture other than {names} and the ARM authors'")
            model, state_file = self._model(authors.build(state)), self.path.with_suffix(".state")
        tables = authors.authors_tables(state_file) if state_file.exists() else None
        return [replace(model, context=authors.authors_context(model.graph), tables=tables)]

    def contents(self) -> Tensors:
        """As a guest takes them, and as a model file of ours holds them."""
        if self.kind == "spandrel":
            with self._state_dict() as state:
                return {key: state.array(key) for key in state}
        data = weights_beside(self.path) if self.kind == "ncnn" else self.path
        check_weight_bytes(data.stat().st_size)
        contents = {"data": np.fromfile(data, np.uint8)}
        if self.kind == "ncnn":
            contents["param"] = np.frombuffer(read_param(self.path).encode(), np.uint8)
        return contents

    def _state_dict(self) -> AbstractContextManager[StateDict]:
        is_torch = self.path.suffix.lower() in TORCH_SUFFIXES
        return torch_state_dict(self.path) if is_torch else safetensors_state_dict(self.path)

    def _model(self, network: Imported) -> Model:
        graph, weights = network
        if self.kind != "spandrel":
            graph = replace(graph, backbone=architecture(graph))
        return Model(graph, weights, imported_context(graph), training={"source": self.path.name})


def lack_in_words(error: Exception) -> str:
    is_named = isinstance(error, UnsupportedError)
    return one_line(str(error)) if is_named else "an unusual form of an operation"


def _refuse_failed_download(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(256).lstrip().lower()
    for mark, what in FAILED_DOWNLOADS.items():
        if start.startswith(mark):
            raise ValueError(f"{path} is {what}, not a model: download the file itself")
