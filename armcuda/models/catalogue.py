"""Finds a model by its name or by its path."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Protocol

from safetensors import SafetensorError, safe_open

from armcuda.models.any_model import KIND, AnyModel
from armcuda.models.container import damage_named, read_container
from armcuda.models.fetching import FETCHED, fetch
from armcuda.models.model import Model

WEIGHTS = Path(__file__).parent.parent / "weights"
DEFAULT_MODEL = "plain"
DEFAULT_SCALE = 4
SUFFIXES = (".safetensors", ".pth", ".pt", ".ckpt", ".onnx", ".param")


class TorchModule(Protocol):
    """Stands for `torch.nn.Module`, as torch may be absent."""

    def named_modules(self) -> object: ...


ModelSource = str | os.PathLike[str] | AnyModel | TorchModule


def shipped_models() -> dict[str, list[int]]:
    """The scales of each model in the package."""
    scales: dict[str, list[int]] = {}
    for path in sorted(WEIGHTS.glob("*.safetensors")):
        name, _, scale = path.stem.rpartition("-x")
        scales.setdefault(name, []).append(int(scale))
    return dict(sorted(scales.items()))


def open_model(
    source: ModelSource = DEFAULT_MODEL, scale: int | None = None, backend: str | None = None
) -> AnyModel:
    """Without a scale, a shipped name gives x4 and a file gives its own.

    With the native backend, a file that our kernels cannot run is refused, and no guest is tried.
    """
    shipped = shipped_models()
    if isinstance(source, str) and source in shipped:
        scale = DEFAULT_SCALE if scale is None else scale
        if scale not in shipped[source]:
            scales = ", ".join(f"x{each}" for each in shipped[source])
            raise ValueError(f"model {source} has no scale {scale!r}: it comes at {scales}")
        return Model.load(WEIGHTS / f"{source}-x{int(scale)}.safetensors")
    if isinstance(source, str | os.PathLike):
        path = fetch(source) if isinstance(source, str) and source in FETCHED else Path(source)
        model, name = _open_file(path, [*shipped, *FETCHED], backend != "native"), str(source)
    else:
        model = source if isinstance(source, AnyModel) else _open_module(source)
        name = model.architecture
    if scale is not None and scale != model.scale:
        raise ValueError(f"model {name} has scale {model.scale}, not {scale!r}: leave scale out")
    return model


def open_graph_model(source: ModelSource = DEFAULT_MODEL, scale: int | None = None) -> Model:
    """For work that needs the graph."""
    model = open_model(source, scale, "native")
    if not isinstance(model, Model):
        raise ValueError(f"{model.architecture} runs on a guest runtime, and has no graph")
    return model


def model_files(folder: Path) -> list[Path]:
    """By their names alone. An ncnn pair is listed once, as its `.param`."""
    files = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return sorted(path for path in files if path.suffix.lower() in SUFFIXES)


def is_ours(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return "armcuda" in (file.metadata() or {})
    except SafetensorError:
        return False


# Each of the imports below is one that most runs do not need.
def _open_file(path: Path, names: list[str], allow_guest: bool) -> AnyModel:
    if not path.is_file():
        error = FileNotFoundError if path.suffix or len(path.parts) > 1 else ValueError
        raise error(f"no model {path}: give a model file, or one of {', '.join(names)}")
    if not is_ours(path):
        from armcuda.models.importing.opening import ForeignFile

        return ForeignFile(path).open(allow_guest)
    tensors, description = read_container(path, KIND)
    if "guest" in description:
        from armcuda.models.guests.opening import stored_guest

        return stored_guest(tensors, description, path)
    with damage_named(path):
        return Model.from_stored(tensors, description)


def _open_module(module: object) -> AnyModel:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        raise TypeError(f"a model is a name, a path or a torch module, not {type(module).__name__}")
    from armcuda.models.guests.opening import module_model

    return module_model(module)
