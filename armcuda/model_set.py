"""The model that the user chose, or the default ones, at every scale that they come in."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property

from armcuda.engines.placement import Placement
from armcuda.images.sizing import Target, passes_to
from armcuda.judge import JUDGE_FILE
from armcuda.models.any_model import AnyModel
from armcuda.models.catalogue import DEFAULT_SCALE, WEIGHTS, ModelSource, open_model, shipped_models
from armcuda.models.defaults import DEFAULT_BRANCHES, DEFAULT_MODELS, Content, default_model
from armcuda.runner import Runner

AUTO = "auto"  # the default models, chosen by the pixels of arrays too
NEAREST = "nearest"  # no network: each pixel becomes a block
NEAREST_SCALES = range(1, 257)


class ModelSet:
    """Opens a shipped model when it is first needed, and any other at once."""

    def __init__(
        self, source: ModelSource | None, placement: Placement, rule: str | None, strength: float
    ) -> None:
        if source == NEAREST and strength != 1:
            raise ValueError("nearest has no network to weaken: leave strength out")
        self._rule, self._strength = rule, strength
        self._scales: dict[str, Sequence[int]] = {
            name: tuple(scales) for name, scales in shipped_models().items()
        }
        self._scales[NEAREST] = NEAREST_SCALES
        self._runners: dict[tuple[str, int], Runner] = {}
        self.chosen: str | None = None  # the name of the user's model
        self.source = source  # what makes this set again, with no need of a file
        if source is None or source == AUTO:
            self.placement = placement.for_model(None)
        elif isinstance(source, str) and source in self._scales:
            self.chosen, self.placement = source, placement.for_model(None)
        else:
            self.source = model = open_model(source, backend=placement.backend)
            self.placement = placement.for_model(model)
            name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
            self.chosen = name = name or model.architecture
            self._scales = {name: (model.scale,)}
            self._runners[name, model.scale] = self._new_runner(name, model)

    @cached_property
    def digest(self) -> str:
        """Changes when any weight or table that this set may use does."""
        if isinstance(self.source, AnyModel):
            return self.source.digest
        digest = hashlib.sha256(b"" if self.chosen else JUDGE_FILE.read_bytes())
        for name in sorted({self.chosen} if self.chosen else {*DEFAULT_MODELS.values()}):
            for path in sorted(WEIGHTS.glob(f"{name}-x?.safetensors")):
                digest.update(path.read_bytes())
        return digest.hexdigest()

    def with_default_scale(self, target: Target) -> Target:
        if target != Target():
            return target
        scales = self.scales(Content.UNJUDGED, target)
        return Target(DEFAULT_SCALE if DEFAULT_SCALE in scales else max(scales))

    def scales(self, content: Content, target: Target) -> Sequence[int]:
        return self._scales[self.chosen or default_model(content, target.scale)]

    def passes(self, scales: Sequence[int], content: Content) -> tuple[Runner, ...]:
        """The runner of each pass. `nearest` needs none."""
        return tuple(
            self._runner(self.chosen or default_model(content, scale, index), scale)
            for index, scale in enumerate(() if self.chosen == NEAREST else scales)
        )

    def runners_for(self, target: Target) -> list[Runner]:
        """Each that an array may need on its way to this target, the first pass's first."""
        scales = self.scales(Content.UNJUDGED, target)
        needed = scales[::-1] if target.scale is None else passes_to(target.scale, scales)
        return list(self.passes(needed, Content.UNJUDGED))

    def _runner(self, name: str, scale: int) -> Runner:
        if (name, scale) not in self._runners:
            self._runners.setdefault((name, scale), self._new_runner(name, open_model(name, scale)))
        return self._runners[name, scale]

    def _new_runner(self, name: str, model: AnyModel) -> Runner:
        most_branches = DEFAULT_BRANCHES if self.chosen is None else 0
        return Runner(name, model, self.placement, self._rule, self._strength, most_branches)
