"""The named ways to train a supernet."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from armcuda.networks.costs import multiply_adds
from armcuda.networks.graph import Graph

MOST_REUSE = 32  # the crops kept in memory grow with it


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: int
    batch: int
    patch: int  # the side of an input crop
    optimizer: Literal["adam", "muon", "soap"]
    rate: float
    schedule: str  # "cosine" or "linear"
    # "l1"; "rms" of each crop; "luma", which is "rms" with Y weighted up; "psnr", the logarithm of
    # each crop's mean square, by which faint blocks in a sky count as much as ringing at an edge;
    # or "log", which is that with a penalty on steps in smooth areas.
    loss: str
    power: float  # a width is drawn in proportion to its FLOPs to this power
    candidates: int  # each crop is the most detailed of this many
    shuffle_colours: bool
    contrast: float = 1.0  # see `optimizers.raise_contrast`
    reuse: int = 1  # how many steps each crop serves
    graphics: float = 0.0  # the share of crops that are drawn
    # Above 0, the widest width trains in every step, and is this share of the others' target.
    mentor: float = 0.0
    # Stretches and recolours crops, so that a small folder gives more variety.
    distort: bool = False
    screentone: float = 0.0  # the share of crops that are drawn as a printed comic
    smoothness: float = 0.08  # the weight of the "log" loss's penalty on steps

    def __post_init__(self) -> None:
        for field in ("steps", "batch", "patch", "rate", "contrast", "reuse"):
            if not 0 < getattr(self, field) < math.inf:
                raise ValueError(f"{field} must be positive, not {getattr(self, field)}")
        for field in ("graphics", "screentone", "mentor", "smoothness"):
            if not 0 <= getattr(self, field) <= 1:
                raise ValueError(f"{field} is a share from 0 to 1, not {getattr(self, field)}")
        if self.reuse > MOST_REUSE:
            raise ValueError(f"reuse must be at most {MOST_REUSE}, not {self.reuse}")
        if self.contrast != 1 and self.optimizer != "muon":
            raise ValueError(f"contrast needs Muon, which the {self.name} recipe does not use")
        if not abs(self.power) <= 16:
            raise ValueError(f"power must lie between -16 and 16, not {self.power}")

    def rate_share(self, step: int) -> float:
        progress = step / self.steps
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        warm_up = min(100, self.steps // 10) + 1
        return min((step + 1) / warm_up, 1 - progress)


PAPER = Recipe("paper", 2_000_000, 16, 32, "adam", 2e-4, "cosine", "l1", 2.0, 1, False)
FAST = Recipe("fast", 10_000, 12, 40, "muon", 0.01, "linear", "rms", 0.5, 2, True)
POLISH = replace(FAST, name="polish", rate=0.004, loss="luma", shuffle_colours=False)
REFINE = replace(
    POLISH,
    name="refine",
    optimizer="soap",
    rate=0.001,
    graphics=0.1,
    mentor=0.5,
    distort=True,
)
DISTIL = replace(
    REFINE, name="distil", batch=6, patch=48, rate=0.002, loss="log", reuse=12, distort=False
)
FILM = replace(REFINE, name="film", batch=8, patch=48, rate=0.003, loss="psnr", reuse=16)
RECIPES = {recipe.name: recipe for recipe in (PAPER, FAST, POLISH, REFINE, DISTIL, FILM)}
HEAVY_MULTIPLY_ADDS = 350_000  # a pixel: above plain-large and below CARN, at every scale


def recipe_for(backbone: str, name: str | None = None) -> Recipe:
    """The recipe of that name, or else the backbone's usual one."""
    name = name or ("paper" if backbone in ("fsrcnn", "carn", "srresnet", "espcn") else "fast")
    if name == "paper" and backbone in ("fsrcnn", "espcn"):
        return replace(PAPER, rate=1e-3)
    return RECIPES[name]


def default_steps(graph: Graph) -> int:
    """A run that a CPU finishes over lunch. The paper's own length takes a GPU days."""
    heavy = multiply_adds(graph, graph.branches - 1) > HEAVY_MULTIPLY_ADDS
    return FAST.steps // 10 if heavy else FAST.steps
