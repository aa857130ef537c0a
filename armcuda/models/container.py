"""The safetensors container of models and checkpoints: tensors, and a versioned description."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from armcuda.atomic import written_atomically
from armcuda.models.format_one import migrated_graph

FORMAT_VERSION = 2
Tensors = dict[str, NDArray[Any]]


def write_container(
    path: str | Path, kind: str, tensors: Mapping[str, NDArray[Any]], description: Mapping[str, Any]
) -> None:
    packed = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    # As a reader will see it, with lists for tuples and text for keys.
    header = json.loads(json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **description}))
    # One key, as safetensors writes several in an order that changes from run to run.
    data = save(packed, {"armcuda": json.dumps({**header, "crc32": _checksum(packed, header)})})
    with written_atomically(path) as partial:
        partial.write_bytes(data)


def read_container(path: str | Path, kind: str) -> tuple[Tensors, dict[str, Any]]:
    """The description is in today's format, whichever the file has."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("armcuda", "null"))
            if not isinstance(header, dict):
                raise ValueError(f"{path} is a safetensors file, but not an armcuda {kind}")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError, RecursionError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not an armcuda {kind}: {error}") from error
    version, checksum = header.get("format_version"), header.pop("crc32", None)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {version}, and this armcuda reads versions 1 to "
            f"{FORMAT_VERSION}: upgrade armcuda"
        )
    if checksum != _checksum(tensors, None if version == 1 else header):
        raise ValueError(f"{path} is damaged: its content does not match its checksum")
    if header.get("kind") != kind:
        raise ValueError(f"{path} is an armcuda {header.get('kind')}, not a {kind}")
    if version == 1:
        with damage_named(path, kind):
            header["graph"] = migrated_graph(header["graph"]).to_dict()
    return tensors, header


def with_prefix(tensors: Tensors, prefix: str) -> Tensors:
    """Those whose names have it, under the rest of their names."""
    return {name[len(prefix) :]: each for name, each in tensors.items() if name.startswith(prefix)}


@contextmanager
def damage_named(path: str | Path, kind: str = "model") -> Iterator[None]:
    """For the code that turns a description into objects."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is a damaged {kind}: bad description ({error!r})") from error
    except ValueError as error:
        raise ValueError(f"{path} is a damaged {kind}: {error}") from error


def _checksum(tensors: Tensors, header: dict[str, Any] | None) -> int:
    """Format 1 covered only the tensors' bytes."""
    checksum = 0
    if header is not None:
        layout = {name: (array.dtype.name, array.shape) for name, array in tensors.items()}
        checksum = zlib.crc32(json.dumps([header, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].tobytes(), checksum)
    return checksum
