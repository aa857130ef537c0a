"""The public calls: `Upscaler`, and `upscale`, which keeps one."""

from __future__ import annotations

import os
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from armcuda.compilation import never_traced
from armcuda.content import declared_content, judged_content
from armcuda.engines.placement import Placement
from armcuda.images.adapters import AnyImage, checked_size, is_frame
from armcuda.images.pil import is_pil_image
from armcuda.images.size import Size
from armcuda.images.sizing import Box, Target
from armcuda.images.views import Pixels
from armcuda.model_set import AUTO, ModelSet
from armcuda.models.any_model import AnyModel
from armcuda.models.catalogue import ModelSource
from armcuda.models.defaults import Content, reason_for
from armcuda.options import UPSCALER_OPTIONS, UpscalerOptions, checked
from armcuda.pipeline import Pipeline
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Branches, Plan, Planner, Scores
from armcuda.runner import Runner
from armcuda.stream import Stream


class Upscaler:
    """Enlarges arrays, tensors, PIL images and video frames. It holds no state, and pickles.

    model: a name, a model file or a torch module. By default it is chosen for each image:
        by a PIL image's pixels, and with "auto" by an array's or a tensor's too.
    scale: any number from 1 up. By default 4 for a shipped name, and a file's own.
    options: those of `armcuda.options.UpscalerOptions`, which docs/python.md explains.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        scale: float | None = None,
        **options: Unpack[UpscalerOptions],
    ) -> None:
        self._options = values = checked(options, UPSCALER_OPTIONS, "Upscaler")
        target = Target.parse(scale, values["size"])
        device = None if values["device"] is None else str(values["device"])
        asked = Placement(values["backend"], device, values["threads"], values["precision"])
        self.models = ModelSet(model, asked, values["rule"], float(values["strength"]))
        self.placement = self.models.placement
        self.target = self.models.with_default_scale(target)
        self.runners = self.models.runners_for(self.target)

    @property
    def scale(self) -> float | None:
        """None if it fits a box."""
        return self.target.scale

    @property
    def chooses_model(self) -> bool:
        """Whether an input's content decides its model."""
        return self.models.chosen is None

    @property
    def runner(self) -> Runner:
        """Of an array's first pass. With a box, that of the largest scale."""
        if not self.runners:
            raise AttributeError("nearest has no network")
        return self.runners[0]

    @property
    def model(self) -> AnyModel:
        return self.runner.model

    @property
    def planner(self) -> Planner:
        return self.runner.planner

    @property
    def rule(self) -> str:
        return self.planner.rule

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Upscaler, **self._options), (self.models.source, self.scale)

    def __repr__(self) -> str:
        if not self.runners:
            return f"Upscaler(nearest {self.target.tag})"
        return f"Upscaler({self.model.architecture} {self.target.tag}, rule={self.rule!r})"

    @never_traced
    def __call__(
        self,
        image: AnyImage,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        scale: float | None = None,
        size: Box | str | None = None,
        out: AnyImage | None = None,
        check: bool = True,
    ) -> AnyImage:
        """The image enlarged, in its own kind, type and device. Give at most one dial.

        eta: how many runs of the full network one dB is worth, from 0 to `math.inf`.
        budget: the largest share of the full network's work to spend.
        branch: one branch everywhere; 0 interpolates and -1 is the widest.
        scale, size: for this call, in place of the `Upscaler`'s own.
        check: whether to refuse floats that are NaN or far outside [0, 1].
        """
        return self.pipeline_for(image, scale, size)(image, Dial(eta, budget, branch), out, check)

    @never_traced
    def plan(
        self,
        image: AnyImage,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        check: bool = True,
    ) -> Plan:
        """The routing that a call with this dial would use, in its first pass."""
        return self.pipeline_for(image).plan(image, Dial(eta, budget, branch), check)

    def stream(
        self,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        deadline_ms: float | None = None,
        reuse: bool = True,
    ) -> Stream:
        """A callable for the frames of one video, which keeps its routing steady.

        reuse: whether a patch that has not changed is taken from the last result.
        """
        dial = Dial(eta, budget, branch, deadline_ms)
        return Stream(partial(self.pipeline_for, moving=True), dial, reuse)

    def edge_scores(self, image: Pixels) -> Scores:
        """The score that routes each patch of one array or tensor."""
        pipeline = self.pipeline_for(image)
        (one,), runner = pipeline.network_inputs(image), (*pipeline.runners, self.runner)[0]
        return runner.planner.scores(runner.routed_part(one))

    def run(self, image: Pixels, branches: Branches) -> Pixels:
        """A call with the branch of each patch given, for experiments."""
        return self.pipeline_for(image)(image, Dial(), branches=np.asarray(branches, np.uint8))

    def pipeline_for(
        self,
        image: Any,
        scale: float | None = None,
        size: Box | str | None = None,
        moving: bool = False,
    ) -> Pipeline:
        """`moving` says that the image is one frame of many."""
        target = None if scale is None and size is None else Target.parse(scale, size)
        own_size, content = checked_size(image), declared_content(image)
        may_judge = is_pil_image(image) or (self.models.source == AUTO and not is_frame(image))
        if may_judge and self.chooses_model and not moving:
            content = judged_content(image, self._options["channels"] == "bgr")
        return self.pipeline(own_size, content, target=target)

    def pipeline(
        self,
        size: Size,
        content: Content,
        aspect: Fraction = Fraction(1),
        multiple: int = 1,
        on_its_side: bool = False,
        target: Target | None = None,
    ) -> Pipeline:
        """For pictures of this size and content. `Target.sizing` explains the next three."""
        target, options = target or self.target, self._options
        scales = self.models.scales(content, target)
        sizing = _kept_sizing(target, Size(*size), scales, aspect, multiple, on_its_side)
        if options["max_pixels"]:
            sizing.refuse_beyond(options["max_pixels"])
        runners = self.models.passes(sizing.scales, content)
        bgr = options["channels"] == "bgr"
        reason = reason_for(content, target.scale) if self.chooses_model and runners else ""
        return Pipeline(sizing, runners, self.placement, options["wrap"], bgr, reason)


_kept_sizing = lru_cache(maxsize=16)(Target.sizing)  # every call asks, mostly for one size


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
    **options: Unpack[UpscalerOptions],
) -> AnyImage:
    """Enlarges an array, a tensor, a PIL image or a video frame. `Upscaler` has the keywords."""
    size, source = options.pop("size", None), _hashable(model)
    # A module may be in training, so its weights are taken anew for each call.
    is_module = not isinstance(source, str | Path | AnyModel | None)
    upscaler = (_kept_upscaler.__wrapped__ if is_module else _kept_upscaler)(
        _file_version(source), source, **options
    )
    return upscaler.pipeline_for(image, scale, size)(image, Dial(eta, budget, branch), out, check)


@lru_cache(maxsize=8, typed=True)
def _kept_upscaler(_version: object, model: Any, /, **options: Any) -> Upscaler:
    return Upscaler(model, **checked(options, UPSCALER_OPTIONS, "upscale"))


def _hashable(model: ModelSource | None) -> Any:
    return Path(model) if isinstance(model, os.PathLike) else model


def _file_version(model: object) -> tuple[int, ...]:
    """Changes when a model's file does, so that a retrained model is read again."""
    if not isinstance(model, str | Path) or not Path(model).is_file():
        return ()
    status = Path(model).stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
