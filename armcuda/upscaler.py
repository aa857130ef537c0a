"""The `Upscaler`: models that are ready to run on any image, size and dial."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from armcuda import kinds
from armcuda.chain import Chain
from armcuda.compilation import never_traced
from armcuda.engines.placement import Placement
from armcuda.images.sizing import Box, Target
from armcuda.images.views import Pixels, Size
from armcuda.kinds import AnyImage
from armcuda.model_set import ModelSet
from armcuda.models.catalogue import ModelSource
from armcuda.models.defaults import Content
from armcuda.models.model import Model
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan, Planner, Scores
from armcuda.runner import Painter, Router, Runner
from armcuda.stream import Stream

if TYPE_CHECKING:
    import torch


class Upscaler:
    """Enlarges arrays, tensors, PIL images and video frames. It holds no state, and pickles.

    model: a name or a model file. By default it is chosen by what is known of each image.
    scale: any number from 1 up. By default 4 for a shipped name, and a file's own.
    size: in place of a scale, a box to fit: `(1920, 1080)`, "1920x", "x1080" or "1080p".
    wrap: whether the edges continue on the other side, as a tile's do.
    strength: from 0, which is interpolation, to 1, the model as it was trained.
    rule: the table that routes, "mse" (the default, where the model has it) or "psnr".
    precision: "auto" lets the CPU engine use integers, and "fp32" does not.
    backend: "native", or "torch" for the reference, gradients and other devices.
    device: where to run. By default, where the image is.
    channels: the order of colour in arrays and tensors, "rgb" or "bgr".
    threads: by default one in a DataLoader worker, else `OMP_NUM_THREADS`, else every core.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        scale: float | None = None,
        *,
        size: Box | str | None = None,
        wrap: bool = False,
        strength: float = 1.0,
        rule: str | None = None,
        precision: str = "auto",
        backend: str = "native",
        device: str | torch.device | None = None,
        channels: str = "rgb",
        threads: int | None = None,
    ) -> None:
        if channels not in ("rgb", "bgr"):
            raise ValueError(f'channels must be "rgb" or "bgr", not {channels!r}')
        target = Target.parse(scale, size)
        placement = Placement(backend, None if device is None else str(device), threads, precision)
        self._models = ModelSet(model, placement, rule, strength)
        self._target = self._models.with_default_scale(target)
        self._runners = self._models.runners(self._target, [Content.CLEAN])
        self._wrap, self._bgr = wrap, channels == "bgr"
        self._options: dict[str, Any] = {
            "size": size,
            "wrap": wrap,
            "strength": strength,
            "rule": rule,
        }
        self._options |= {"channels": channels, **vars(placement)}

    @property
    def scale(self) -> float | None:
        """None if it fits a box."""
        return self._target.scale

    @property
    def runner(self) -> Runner:
        """Of an array's first pass. With a box, that of the largest scale."""
        if not self._runners:
            raise AttributeError("nearest has no network")
        return self._runners[0]

    @property
    def model(self) -> Model:
        return self.runner.model

    @property
    def planner(self) -> Planner:
        return self.runner.planner

    @property
    def rule(self) -> str:
        return self.planner.rule

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Upscaler, **self._options), (self._models.source, self.scale)

    def __repr__(self) -> str:
        if not self._runners:
            return f"Upscaler(nearest {self._target.tag})"
        return f"Upscaler({self.model.graph.backbone} {self._target.tag}, rule={self.rule!r})"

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
        dial = Dial(eta, budget, branch)
        target = None if scale is None and size is None else Target.parse(scale, size)
        chain = self._chain(*kinds.describe(image, moving=False), target)
        result: AnyImage = kinds.enlarge(image, chain, chain.painters(dial), out, check)
        return result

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
        chain = self._chain(*kinds.describe(image, moving=False))
        return kinds.plan(image, chain, Dial(eta, budget, branch), check)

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
        return Stream(self._chain, Dial(eta, budget, branch, deadline_ms), reuse)

    def edge_scores(self, image: Pixels) -> Scores:
        """The score that routes each patch of one array or tensor."""
        chain = self._chain(*kinds.describe(image, moving=False))
        (one,) = chain.checked_images(chain.placement.place(image), check=True)
        return self.runner.scores(one)

    def run(self, image: Pixels, router: Router, out: Pixels | None, check: bool) -> Pixels:
        """A call whose route comes from `router(shape, scores)`, for experiments."""
        chain = self._chain(*kinds.describe(image, moving=False))
        return kinds.enlarge(image, chain, [Painter(router)] * len(chain.runners), out, check)

    def _chain(self, size: Size, content: Content, target: Target | None = None) -> Chain:
        sizing = self._models.sizing(size, content, target or self._target)
        return self._models.chain(sizing, content, self._wrap, self._bgr)
