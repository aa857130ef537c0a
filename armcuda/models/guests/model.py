"""A model whose network a guest runtime runs, and the probe that finds its geometry."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from armcuda import progress
from armcuda.models.any_model import AnyModel, LayerCost
from armcuda.models.container import Tensors
from armcuda.models.guests.network import Network, Session, SizeRules, Work
from armcuda.models.importing.errors import RefusedError
from armcuda.models.probe import FAITHFUL_DRIFT, Likeness, probe_planes
from armcuda.models.tables import Tables
from armcuda.networks.node_checks import MAX_SCALE
from armcuda.networks.program import Floats

MARGIN = 32  # with it, transformers agree with their result on the whole picture to 52 dB
LARGEST_FIXED_AREA = 2**22

Shape = tuple[int, int]


@dataclass(frozen=True)
class Guest:
    """A network with all that is needed to run it on tiles."""

    network: Network
    scale: int
    channels: int
    rules: SizeRules
    work: Work
    border: int = 0  # input pixels on each side for which it makes no result
    adds_source: bool = False  # it makes only a correction to the source, enlarged by nearest
    radius: int | None = None  # how far it reads around a pixel, if that is known


@dataclass(frozen=True, eq=False)
class GuestModel(AnyModel):
    guest: Guest
    lacks: str = "guest networks"  # what keeps it off our kernels
    tables: Tables | None = None
    training: dict[str, Any] = field(default_factory=dict)
    context: int = MARGIN

    def __post_init__(self) -> None:
        self._check_tables()

    @property
    def architecture(self) -> str:
        return self.guest.network.architecture

    @property
    def runtime(self) -> str:
        return self.guest.network.runtime

    @property
    def scale(self) -> int:
        return self.guest.scale

    @property
    def channels(self) -> int:
        return self.guest.channels

    @property
    def widths(self) -> tuple[int, ...]:
        return (1,)

    @property
    def parameters(self) -> int:
        return self.guest.network.parameters

    @property
    def reach(self) -> int:
        """Beyond this a tile has a faint effect, which reuse and wrapping ignore."""
        return max(self.guest.border, MARGIN)

    @property
    def cuts_context(self) -> bool:
        return True

    @property
    def fold(self) -> int:
        return 1

    def runtime_name(self, chosen: str) -> str:
        return super().runtime_name(self.guest.network.kind or chosen)

    def multiply_adds(self, branch: int) -> int:
        return max(self.guest.work.multiply_adds, 1) if branch else 0

    def layer_costs(self, branch: int) -> list[LayerCost]:
        return [LayerCost(1, self.reach, self.multiply_adds(branch))] if branch else []

    def save(self, path: str | Path) -> None:
        if self.guest.network.kind is None:
            raise ValueError(
                "a model file holds no code, so it cannot hold a torch module: export the module "
                "to ONNX, or pickle the Upscaler"
            )
        super().save(path)

    def _stored(self) -> tuple[Tensors, dict[str, Any]]:
        network = self.guest.network
        tensors = {f"guest/{name}": array for name, array in network.stored().items()}
        return tensors, {"guest": network.kind or network.architecture, "lacks": self.lacks}


def probed(network: Network, name: str) -> Guest:
    """Finds what the network does not state by running it."""
    try:
        session = network.start_probing()
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each runtime has its own types
        raise ValueError(" ".join(str(error).split())) from error
    source, result = _first_result(network, session)
    scale, border = _scale_and_border(source, result)
    likeness = Likeness(_inner(source, border), result)
    adds_source = network.runtime != "torch" and likeness.is_correction
    if not adds_source:
        likeness.check(name)

    def takes(side: int) -> bool:
        made = _attempt(session, probe_planes(len(source), (side, side)))
        expected = ((side - 2 * border) * scale,) * 2
        return not isinstance(made, Exception) and made.shape[1:] == expected

    rules = network.rules or _size_rules(takes, source.shape[1:])
    if border:  # more padding changes nothing where the network pads nothing itself
        rules = replace(rules, minimum=min(source.shape[1:]))
    return Guest(network, scale, len(source), rules, network.work(source), border, adds_source)


def _first_result(network: Network, session: Session) -> tuple[Floats, Floats]:
    fixed, failures = network.rules and network.rules.fixed, []
    if fixed and math.prod(fixed) > LARGEST_FIXED_AREA:
        raise RefusedError(f"it takes only {fixed[1]}x{fixed[0]} pixels, too many for one tile")
    for shape in [fixed] if fixed else network.probe_shapes:
        shape = network.rules.fitted(shape) if network.rules else shape
        for channels in network.channels:
            made = _attempt(session, source := probe_planes(channels, shape))
            if not isinstance(made, Exception):
                return source, made
            failures.append(made)
    reason = " ".join(str(failures[0]).split())
    raise ValueError(f"it fails on a test picture: {reason}") from failures[0]


def _attempt(session: Session, tile: Floats) -> Floats | Exception:
    try:
        # An observer's way to stop must not be taken for the network's failure.
        with progress.observed(lambda _share: None):
            return session(tile)
    except Exception as error:  # each runtime has its own types
        return error


def _scale_and_border(source: Floats, result: Floats) -> tuple[int, int]:
    """Only a square can fit several, and then the picture shows which is right."""
    fitting = [
        (scale, border)
        for scale in range(1, MAX_SCALE + 1)
        for border in range(min(source.shape[1:]) // 2)
        if result.shape
        == (len(source), *((side - 2 * border) * scale for side in source.shape[1:]))
    ]
    if not fitting:
        raise RefusedError(
            f"it turns a picture of shape {source.shape} into {result.shape}, but a model must "
            f"keep its channels and enlarge it 1 to {MAX_SCALE} times"
        )

    def drift(geometry: tuple[int, int]) -> float:
        likeness = Likeness(_inner(source, geometry[1]), result)
        return min(likeness.drift(), likeness.drift(1))

    best = min(fitting, key=drift)
    return best if drift(best) < FAITHFUL_DRIFT else fitting[0]


def _size_rules(takes: Callable[[int], bool], known: Shape) -> SizeRules:
    """`known` is a shape that the network takes."""
    side, unit = min(known), math.gcd(*known)
    divisors = (step for step in range(1, unit) if unit % step == 0)
    multiple = next((step for step in divisors if takes(side + step)), unit)
    smaller = (multiple << power for power in range(8) if multiple << power < side)
    return SizeRules(multiple, next(filter(takes, smaller), side))


def _inner(planes: Floats, border: int) -> Floats:
    return planes[:, border : planes.shape[1] - border, border : planes.shape[2] - border]
