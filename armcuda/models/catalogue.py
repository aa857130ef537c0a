"""Finds a model by its name or by its path."""

from __future__ import annotations

import os
from pathlib import Path

from safetensors import SafetensorError, safe_open

from armcuda.models.fetching import FETCHED, fetch
from armcuda.models.model import Model

WEIGHTS = Path(__file__).parent.parent / "weights"
DEFAULT_MODEL = "plain"
DEFAULT_SCALE = 4

ModelSource = str | os.PathLike[str] | Model


def shipped_models() -> dict[str, list[int]]:
    """The scales of each model in the package."""
    scales: dict[str, list[int]] = {}
    for path in sorted(WEIGHTS.glob("*.safetensors")):
        name, _, scale = path.stem.rpartition("-x")
        scales.setdefault(name, []).append(int(scale))
    return dict(sorted(scales.items()))


def open_model(source: ModelSource = DEFAULT_MODEL, scale: int | None = None) -> Model:
    """Without a scale, a shipped name gives x4 and a file gives its own."""
    shipped = shipped_models()
    if isinstance(source, str) and source in shipped:
        scale = DEFAULT_SCALE if scale is None else scale
        if scale not in shipped[source]:
            scales = ", ".join(f"x{each}" for each in shipped[source])
            raise ValueError(f"model {source} has no scale {scale!r}: it comes at {scales}")
        return Model.load(WEIGHTS / f"{source}-x{int(scale)}.safetensors")
    if isinstance(source, Model):
        model = source
    else:
        path = fetch(source) if isinstance(source, str) and source in FETCHED else Path(source)
        model = _open_file(path, [*shipped, *FETCHED])
    if scale is not None and scale != model.scale:
        name = model.graph.backbone if isinstance(source, Model) else source
        raise ValueError(f"model {name} has scale {model.scale}, not {scale!r}: leave scale out")
    return model


def _open_file(path: Path, names: list[str]) -> Model:
    if not path.is_file():
        error = FileNotFoundError if path.suffix or len(path.parts) > 1 else ValueError
        raise error(f"no model {path}: give a model file, or one of {', '.join(names)}")
    if _is_ours(path):
        return Model.load(path)
    from armcuda.models.importing.opening import import_model  # which most runs do not need

    return import_model(path)


def _is_ours(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return "armcuda" in (file.metadata() or {})
    except SafetensorError:
        return False
