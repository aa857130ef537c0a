"""A model's look-up tables and default `eta`, from a survey of its patches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from armcuda.calibration.survey import Survey, pooled
from armcuda.data.metrics import decibels
from armcuda.models.any_model import UNCALIBRATED_PATCH, AnyModel
from armcuda.models.tables import MAX_BINS, RULES, SCORE_UNIT, Tables
from armcuda.routing.planner import Branches, Planner, Scores, switches

# What rounding to 8 bits adds anyway. One exact patch would make its bin's mean PSNR infinite.
LEAST_ERROR = 1 / 12
SOLID_BIN = 8  # patches
MOST_OUTLIERS = 0.02


@dataclass(frozen=True)
class Binning:
    """How patches are cut, scored and binned."""

    bins: int = 30
    operator: str = "laplacian"
    patch: int = UNCALIBRATED_PATCH

    def __post_init__(self) -> None:
        if not 1 <= self.bins <= MAX_BINS:
            raise ValueError(f"a table takes 1 to {MAX_BINS} bins, not {self.bins}")


def build_tables(surveyed: Survey, binning: Binning) -> Tables:
    """Both tables, whose default `eta` is still infinite. A partial patch counts by its area."""
    scores, samples, errors = pooled(surveyed, binning.operator)
    low, high = (score / SCORE_UNIT for score in _score_range(scores, binning.bins))
    blank = {rule: np.zeros((len(errors), binning.bins)) for rule in RULES}
    tables = Tables(
        binning.operator, binning.patch, low, high, blank, dict.fromkeys(RULES, math.inf)
    )
    bins = tables.bin_of(scores)
    areas = np.bincount(bins, samples, binning.bins)
    filled = np.flatnonzero(areas)

    def bin_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
        means = [np.bincount(bins, row * samples)[filled] / areas[filled] for row in values]
        return np.array([np.interp(np.arange(binning.bins), filled, row) for row in means])

    widest_error = max(np.average(errors[-1], weights=samples), LEAST_ERROR)
    quality = {
        "mse": -10 / math.log(10) * bin_means(errors) / widest_error,
        "psnr": bin_means(patch_psnr(errors)),
    }
    return replace(tables, quality=quality)


def patch_psnr(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(10 * np.log10(255**2 / np.maximum(errors, LEAST_ERROR)))


def distinct_etas(model: AnyModel, rule: str) -> list[float]:
    """A short `eta` for each different routing that the dial can make, rising from 0."""
    assert model.tables is not None
    rising = sorted({each.eta for each in switches(model.costs, model.tables.quality[rule])})
    ends = pairwise([*rising, *(4 * last for last in rising[-1:])])
    return [0.0, *(_short_number_between(low, high) for low, high in ends)]


def outcome(model: AnyModel, rule: str, eta: float, surveyed: Survey) -> tuple[float, float]:
    """The mean cost and mean RGB PSNR over the surveyed pictures."""
    tables = model.tables
    assert tables is not None
    branch_of_bin = tables.branch_of_bin(rule, eta, model.costs)
    plans = (branch_of_bin[tables.bin_of(each.scores[tables.operator])] for each in surveyed)
    return outcome_of_plans(model, plans, surveyed)


def outcome_of_plans(
    model: AnyModel, plans: Iterable[Branches], surveyed: Survey
) -> tuple[float, float]:
    planner, costs = Planner(model), []
    errors: Counter[str] = Counter()
    samples: Counter[str] = Counter()
    for branches, patches in zip(plans, surveyed, strict=True):
        costs.append(planner.cost(branches, patches.shape))
        errors[patches.picture] += patches.error(branches)
        samples[patches.picture] += int(patches.samples.sum())
    psnr = [decibels(errors[picture] / samples[picture]) for picture in samples]
    return float(np.mean(costs)), float(np.mean(psnr))


def default_eta(model: AnyModel, rule: str, surveyed: Survey, loss: float) -> float:
    """The cheapest `eta` that gives up at most `loss` dB."""
    # Context makes mixed plans dear, so the cheapest eta is not always the smallest.
    outcomes = {eta: outcome(model, rule, eta, surveyed) for eta in distinct_etas(model, rule)}
    outcomes[math.inf] = outcome(model, rule, math.inf, surveyed)
    enough = outcomes[math.inf][1] - loss
    return min((cost, eta) for eta, (cost, psnr) in outcomes.items() if psnr >= enough)[1]


def _score_range(scores: Scores, bins: int) -> tuple[int, int]:
    """The scores seen, less a thin top tail, whose patches then take the last bin.

    Stretched to the very highest score, the top bins would each rest on a patch or two.
    """
    rising = np.sort(scores)
    low = int(rising[0])
    for last in range(len(rising) - 1, int(len(rising) * (1 - MOST_OUTLIERS)) - 1, -1):
        high = int(rising[last])
        if last + 1 - np.searchsorted(rising, high - (high - low) / bins) >= SOLID_BIN:
            break
    return low, max(high, low + bins)


def _short_number_between(low: float, high: float) -> float:
    middle = math.sqrt(low * high)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next((number for number in rounded if low < number < high), middle)
