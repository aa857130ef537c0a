"""Where the native engines run for a measurement."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from armcuda.models.model import Model
from armcuda.models.tables import Tables
from armcuda.upscaler import Upscaler


@dataclass(frozen=True)
class Machine:
    device: str | None = None
    threads: int | None = None

    def upscaler(self, model: Model, rule: str | None = None) -> Upscaler:
        return Upscaler(model, rule=rule, device=self.device, threads=self.threads)


def with_blank_tables(model: Model, patch: int, operator: str, context: int) -> Model:
    """A model that scores and cuts patches in the given way, before anything is known of them."""
    quality = {"psnr": np.zeros((model.graph.branches, 1))}
    tables = Tables(operator, patch, 0, 255, quality, {"psnr": 0})
    return replace(model, tables=tables, context=context)
