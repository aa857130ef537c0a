"""Where models run for a measurement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from armcuda.models.any_model import AnyModel
from armcuda.models.tables import Tables
from armcuda.upscaler import Upscaler


@dataclass(frozen=True)
class Machine:
    device: str | None = None
    threads: int | None = None
    backend: str | None = None  # by default the model's own
    precision: str = "auto"

    def upscaler(self, model: AnyModel, rule: str | None = None) -> Upscaler:
        return Upscaler(model, rule=rule, **vars(self))


def with_blank_tables(model: AnyModel, patch: int, operator: str) -> AnyModel:
    """A model that scores and cuts patches in the given way, before anything is known of them."""
    quality = {"psnr": np.zeros((model.branches, 1))}
    tables = Tables(operator, patch, 0, 255, quality, {"psnr": 0})
    return model.with_tables(tables)
