"""Plans a video's frames so that a patch on the border between two branches stays in one."""

from __future__ import annotations

import numpy as np

from armcuda.images.views import Image
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Branches, Plan, Planner, Scores

# A score keeps its old value until it has moved by this share of a bin plus that of itself.
NOISE_IN_BINS, NOISE_SHARE = 0.5, 0.05
# When more than this share of the patches changes at once, the scene is new.
CUT_SHARE = 0.5
# Unchanged patches keep their branch while that leaves at most this much of a budget unspent...
UNSPENT, UNSPENT_SHARE = 0.05, 0.1
# ... and departs from a fresh plan in at most this share of the patches.
DEPARTING_SHARE = 0.15


class SteadyPlanner:
    """For frames of one size."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._shape = 0, 0
        self._scores: Scores | None = None
        self._branches: Branches | None = None

    def last_plan(self) -> Plan | None:
        if self._branches is None:
            return None
        cost = self._planner.cost(self._branches, self._shape)
        return Plan(self._branches.astype(np.int64), self._planner.patch, cost)

    def branches(self, dial: Dial, image: Image) -> Branches:
        planner, self._shape, old_scores = self._planner, image.shape, self._scores
        scores = self._hold(planner.scores(image)) if planner.needs_scores(dial) else None
        branches = planner.branches(dial, image, scores)
        if dial.budget is not None and self._branches is not None:
            kept = np.where(self._scores == old_scores, self._branches, branches)
            if self._is_as_good(kept, branches, float(dial.budget)):
                branches = kept
        self._branches = branches
        return branches

    def _hold(self, scores: Scores) -> Scores:
        if self._scores is not None:
            low, high, count = self._planner.tables.bins
            noise = NOISE_IN_BINS * (high - low) / count + NOISE_SHARE * self._scores
            moved = np.abs(scores - self._scores) > noise
            if moved.mean() <= CUT_SHARE:
                scores = np.where(moved, scores, self._scores)
        self._scores = scores
        return scores

    def _is_as_good(self, kept: Branches, fresh: Branches, budget: float) -> bool:
        """Under a budget, a change anywhere would move the patches that it only just affords."""
        if not 0 < np.mean(kept != fresh) <= DEPARTING_SHARE:
            return False
        lowest = budget - min(UNSPENT, UNSPENT_SHARE * budget)
        return lowest <= self._planner.cost(kept, self._shape) <= budget
