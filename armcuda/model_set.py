"""The model that the user chose, or the default ones, at every scale that they come in."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from armcuda.chain import Chain
from armcuda.engines.placement import Placement
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing, Target
from armcuda.models.catalogue import DEFAULT_SCALE, ModelSource, open_model, shipped_models
from armcuda.models.defaults import (
    CLEANING_MODEL,
    DEFAULT_BRANCHES,
    DEFAULT_MODELS,
    Content,
    after_a_pass,
)
from armcuda.models.model import Model
from armcuda.routing.dial import checked_strength
from armcuda.runner import Runner

NEAREST = "nearest"  # no network: each pixel becomes a block
NEAREST_SCALES = range(1, 257)

_kept_sizing = lru_cache(maxsize=16)(Target.sizing)  # every call asks, mostly for one size


class ModelSet:
    """Opens a shipped model when it is first needed, and any other at once."""

    def __init__(
        self, source: ModelSource | None, placement: Placement, rule: str | None, strength: float
    ) -> None:
        strength = checked_strength(strength)
        if source == NEAREST and strength != 1:
            raise ValueError("nearest has no network to weaken: leave strength out")
        self.placement, self._rule, self._strength = placement, rule, strength
        self._scales: dict[str, Sequence[int]] = {
            name: tuple(scales) for name, scales in shipped_models().items()
        }
        self._scales[NEAREST] = NEAREST_SCALES
        self._runners: dict[tuple[str, int], Runner] = {}
        self._chosen: str | None = None
        self.source = source  # what makes this set again, with no need of a file
        if isinstance(source, str) and source in self._scales:
            self._chosen = source
        elif source is not None:
            self.source = model = open_model(source)
            self._chosen = source.graph.backbone if isinstance(source, Model) else os.fspath(source)
            self._scales = {self._chosen: (model.scale,)}
            self._runners[self._chosen, model.scale] = self._new_runner(model)

    def with_default_scale(self, target: Target) -> Target:
        if target != Target():
            return target
        scales = self._scales[self._name(Content.CLEAN, target)]
        return Target(DEFAULT_SCALE if DEFAULT_SCALE in scales else max(scales))

    def sizing(
        self,
        source: Size,
        content: Content,
        target: Target,
        aspect: Fraction = Fraction(1),
        multiple: int = 1,
        on_its_side: bool = False,
    ) -> Sizing:
        """The arguments are those of `Target.sizing`."""
        scales = self._scales[self._name(content, target)]
        return _kept_sizing(target, source, scales, aspect, multiple, on_its_side)

    def names(self, sizing: Sizing, content: Content) -> list[str]:
        """The model of each pass."""
        contents = [content] + [after_a_pass(content)] * len(sizing.scales)
        pairs = zip(contents, sizing.scales, strict=False)
        return [self._name(content, Target(scale)) for content, scale in pairs]

    def chain(self, sizing: Sizing, content: Content, wrap: bool, bgr: bool = False) -> Chain:
        passes = zip(self.names(sizing, content), sizing.scales, strict=True)
        runners = () if self.source == NEAREST else tuple(self._runner(*each) for each in passes)
        return Chain(sizing, runners, self.placement, wrap, bgr)

    def runners(self, target: Target, contents: Sequence[Content]) -> list[Runner]:
        """Each that such inputs may need on their way to this target, the first pass's first."""
        found: list[Runner] = []
        for content in () if self.source == NEAREST else contents:
            if target.box is None:
                found += self.chain(self.sizing((1, 1), content, target), content, False).runners
            else:
                name = self._name(content, target)
                found += [self._runner(name, scale) for scale in reversed(self._scales[name])]
        return list(dict.fromkeys(found))

    def _name(self, content: Content, target: Target) -> str:
        return self._chosen or (CLEANING_MODEL if target.scale == 1 else DEFAULT_MODELS[content])

    def _runner(self, name: str, scale: int) -> Runner:
        if (name, scale) not in self._runners:
            self._runners.setdefault((name, scale), self._new_runner(open_model(name, scale)))
        return self._runners[name, scale]

    def _new_runner(self, model: Model) -> Runner:
        most_branches = DEFAULT_BRANCHES if self._chosen is None else 0
        return Runner(model, self.placement, self._rule, self._strength, most_branches)
