"""What the code around the engines knows of a model, whoever runs it."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from armcuda.models.container import Tensors, write_container
from armcuda.models.tables import Tables

KIND = "model"
UNCALIBRATED_PATCH = 32
# By the extra that installs each.
GUEST_NAMES = {"torch": "torch", "spandrel": "spandrel", "onnx": "ONNX Runtime", "ncnn": "ncnn"}


class LayerCost(NamedTuple):
    """The work of all layers that are computed over one area."""

    zoom: int  # of their sources, as a multiple of the image's size over `fold`
    halo: int  # how far beyond a region they are computed, in their sources' pixels
    multiply_adds: float  # for one of those pixels


class AnyModel(ABC):
    """Either a `Model`, whose graph our kernels run, or a `GuestModel`."""

    context: int  # how many input pixels beyond a region the network is computed, at most
    tables: Tables | None  # without them there is no `eta`, and the widest is the default
    training: dict[str, Any]

    @property
    @abstractmethod
    def architecture(self) -> str: ...

    @property
    @abstractmethod
    def runtime(self) -> str:
        """What runs it unless `backend` says otherwise: "native", "torch", "onnx" or "ncnn"."""

    @property
    @abstractmethod
    def scale(self) -> int: ...

    @property
    @abstractmethod
    def channels(self) -> int:
        """3, or 1 for a network that enlarges only luma."""

    @property
    @abstractmethod
    def widths(self) -> tuple[int, ...]:
        """Of the branches from 1 up."""

    @property
    @abstractmethod
    def parameters(self) -> int: ...

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many input pixels beyond a patch its result depends on."""

    @property
    @abstractmethod
    def cuts_context(self) -> bool:
        """Whether the network reads further than it is computed, so that a region's shape shows."""

    @property
    @abstractmethod
    def fold(self) -> int:
        """The factor by which the image is unshuffled, or 1."""

    @abstractmethod
    def multiply_adds(self, branch: int) -> int:
        """For one input pixel. Interpolation counts as none."""

    @abstractmethod
    def layer_costs(self, branch: int) -> list[LayerCost]: ...

    @abstractmethod
    def _stored(self) -> tuple[Tensors, dict[str, Any]]:
        """The network's own tensors and description in a model file."""

    def runtime_name(self, chosen: str) -> str:
        """To print, for the backend that was chosen."""
        return GUEST_NAMES.get(chosen, "armcuda's own kernels")

    @property
    def branches(self) -> int:
        """Branch 0 is interpolation."""
        return len(self.widths) + 1

    @property
    def patch(self) -> int:
        return self.tables.patch if self.tables else UNCALIBRATED_PATCH

    @cached_property
    def costs(self) -> list[float]:
        """Each branch's work as a share of the widest's."""
        work = [self.multiply_adds(branch) for branch in range(self.branches)]
        return [amount / work[-1] for amount in work]

    @cached_property
    def digest(self) -> str:
        """Changes with any weight or table."""
        tensors, description = self._contents()
        digest = hashlib.sha256(repr(description).encode())
        for name in sorted(tensors):
            digest.update(name.encode() + tensors[name].tobytes())
        return digest.hexdigest()

    def with_tables(self, tables: Tables | None) -> Self:
        return replace(self, tables=tables)  # type: ignore[type-var]  # subclasses are dataclasses

    def save(self, path: str | Path) -> None:
        tensors, description = self._contents()
        write_container(path, KIND, tensors, description | {"training": self.training})

    def _check_tables(self) -> None:
        if self.tables and len(self.tables.quality[self.tables.default_rule]) != self.branches:
            raise ValueError(f"its tables need a row for each of {self.branches} branches")

    def _contents(self) -> tuple[Tensors, dict[str, Any]]:
        tensors, description = self._stored()
        routing = None
        if self.tables:
            tables, routing = self.tables.stored()
            tensors = tensors | tables
        return tensors, description | {"context": self.context, "routing": routing}
