"""`armcuda.upscale`, which keeps its `Upscaler` between calls."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armcuda.compilation import never_traced
from armcuda.images.sizing import Box
from armcuda.kinds import AnyImage
from armcuda.models.catalogue import ModelSource
from armcuda.models.model import Model
from armcuda.upscaler import Upscaler

if TYPE_CHECKING:
    import torch


@never_traced
def upscale(
    image: AnyImage,
    eta: float | None = None,
    *,
    budget: float | None = None,
    branch: int | None = None,
    out: AnyImage | None = None,
    check: bool = True,
    model: ModelSource | None = None,
    scale: float | None = None,
    size: Box | str | None = None,
    wrap: bool = False,
    strength: float = 1.0,
    rule: str | None = None,
    precision: str = "auto",
    backend: str = "native",
    device: str | torch.device | None = None,
    channels: str = "rgb",
    threads: int | None = None,
) -> AnyImage:
    """Enlarges an array, a tensor, a PIL image or a video frame. `Upscaler` has the keywords."""
    source = model if isinstance(model, str | Model | None) else Path(model)
    upscaler = _kept_upscaler(
        _file_version(source),
        source,
        wrap=wrap,
        strength=strength,
        rule=rule,
        precision=precision,
        backend=backend,
        device=device,
        channels=channels,
        threads=threads,
    )
    return upscaler(
        image, eta, budget=budget, branch=branch, scale=scale, size=size, out=out, check=check
    )


@lru_cache(maxsize=8)
def _kept_upscaler(_version: object, model: str | Path | Model | None, **options: Any) -> Upscaler:
    return Upscaler(model, **options)


def _file_version(model: str | Path | Model | None) -> tuple[int, ...]:
    """Changes when a model's file does, so that a retrained model is read again."""
    if model is None or isinstance(model, Model) or not Path(model).is_file():
        return ()
    status = Path(model).stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
