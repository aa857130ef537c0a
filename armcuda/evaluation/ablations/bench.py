"""A model surveyed once on the validation and test pictures, and then routed in many ways."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armcuda.calibration.machine import Machine, with_blank_tables
from armcuda.calibration.survey import Survey, survey
from armcuda.calibration.tables import (
    Binning,
    build_tables,
    distinct_etas,
    outcome,
    outcome_of_plans,
)
from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.models.any_model import AnyModel
from armcuda.routing.planner import Branches, Scores

Point = tuple[float, float]  # mean cost and mean RGB PSNR on the test pictures
Curve = list[Point]
USUAL = Binning()


@dataclass(frozen=True)
class Bench:
    model: AnyModel
    valid: Survey
    test: Survey

    @staticmethod
    def of(
        model: AnyModel,
        valid: PictureFolder | None,  # without them there are no curves
        test: PictureFolder,
        operators: Sequence[str],
        machine: Machine,
    ) -> Bench:
        surveys = [
            survey(
                model, each.with_progress("measuring"), Inputs(), USUAL.patch, operators, machine
            )
            if each
            else []
            for each in (valid, test)
        ]
        return Bench(with_blank_tables(model, USUAL.patch, USUAL.operator), *surveys)

    def curve(self, rule: str = "psnr", binning: Binning = USUAL) -> Curve:
        """Every routing of the dial, by a table from the validation pictures."""
        model = self.model.with_tables(build_tables(self.valid, binning))
        return sorted(outcome(model, rule, eta, self.test) for eta in distinct_etas(model, rule))

    def point(self, route: Callable[[Scores], Branches]) -> Point:
        plans = (route(each.scores[USUAL.operator]) for each in self.test)
        return outcome_of_plans(self.model, plans, self.test)

    def single_branches(self) -> Curve:
        def everywhere(branch: int) -> Point:
            return self.point(lambda scores: np.full(scores.shape, branch, np.uint8))

        return [everywhere(branch) for branch in range(self.model.branches)]


def psnr_at(curve: Curve, cost: float) -> float:
    """Between two routings, as if the bin that switches were split; past the last, the last."""
    costs, figures = np.transpose(curve)
    return float(np.interp(cost, costs, figures))
