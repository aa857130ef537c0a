"""Edge scores, tables, costs and budgets."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from edge_twin import opencv_scores
from hypothesis import given, settings
from hypothesis import strategies as st
from support import patchy_image, random_model

from armcuda import Upscaler, _cpu
from armcuda.engines.engine import UNCHANGED
from armcuda.engines.scores import edge_scores
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.models.defaults import DEFAULT_BRANCHES, DEFAULT_MODELS
from armcuda.models.tables import OPERATORS, SCORE_UNIT
from armcuda.networks.costs import halos, layer_multiply_adds, multiply_adds
from armcuda.routing.planner import Planner, switches

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
sizes = {"height": st.integers(1, 150), "width": st.integers(1, 150), "seed": st.integers(0, 999)}
MODELS = {
    name: random_model(name, 4, widths=(4, 8, 16), patch=16) for name in ("plain", "fsrcnn", "carn")
}


@pytest.mark.parametrize("isa", _cpu.instruction_sets())
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    ("size", "patch"), [((65, 98), 32), ((1, 1), 8), ((131, 67), 64), ((9, 50), 24)]
)
def test_scores_are_opencvs(monkeypatch, isa, operator, size, patch):
    monkeypatch.setenv("ARMCUDA_ISA", isa)
    for channels in (1, 3):
        image = patchy_image(*size, patch, channels)
        expected = np.floor(opencv_scores(image, patch, operator) * SCORE_UNIT + 1e-6)
        forms = [
            Image(image),
            Image(image[:, :, ::-1].copy(), bgr=True),
            Image(np.asfortranarray(image)),
            Image(image.transpose(2, 0, 1).copy().transpose(1, 2, 0)),
            Image(image.astype(np.uint16) * 257 - 100),
            Image((image - 0.4).astype(np.float32) / 255),
            Image(torch.tensor(image / 255, requires_grad=True)),
        ]
        for form in forms:
            assert np.array_equal(edge_scores(form, patch, operator), expected)


def dilated_cost(model, branches, height, width):
    graph, work = model.graph, 0
    owners = branches.repeat(model.patch, 0).repeat(model.patch, 1)[:height, :width]
    for branch in range(1, graph.branches):
        for layer, halo in zip(graph.layers, halos(graph, model.context), strict=True):
            zoom = layer.zoom
            region = (owners == branch).astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
            grown = cv2.dilate(region, np.ones((2 * halo + 1,) * 2, np.uint8))
            work += int(grown.sum()) * layer_multiply_adds(graph, layer, branch)
    return work / (multiply_adds(graph, graph.branches - 1) * height * width)


@quick
@given(name=st.sampled_from(list(MODELS)), **sizes)
def test_cost_is_the_work_of_each_grown_region(name, height, width, seed):
    planner = Planner(MODELS[name])
    branches = np.random.default_rng(seed).integers(
        4, size=planner.grid((height, width)), dtype=np.uint8
    )
    expected = dilated_cost(MODELS[name], branches, height, width)
    assert planner.cost(branches, (height, width)) == pytest.approx(expected, rel=1e-12)


@quick
@given(**sizes)
def test_a_context_may_be_wider_than_a_patch(height, width, seed):
    model = random_model("srresnet", 2, widths=(2, 4), patch=8)
    assert model.context > 4 * model.patch
    planner, rng = Planner(model), np.random.default_rng(seed)
    branches = rng.choice(3, planner.grid((height, width)), p=[0.96, 0.02, 0.02]).astype(np.uint8)
    expected = dilated_cost(model, branches, height, width)
    assert planner.cost(branches, (height, width)) == pytest.approx(expected, rel=1e-12)


def test_an_unchanged_patch_costs_nothing():
    planner = Planner(MODELS["plain"])
    costs = [planner.cost(np.array([[3, other]], np.uint8), (16, 32)) for other in (0, UNCHANGED)]
    assert 0.5 < costs[0] == costs[1] < 1


def test_a_model_without_tables_runs_everywhere_or_on_the_most_detailed_patches():
    upscaler = Upscaler(replace(random_model("plain", widths=(8,)), tables=None))
    image = patchy_image(320, 320)
    assert (upscaler.plan(image).branches == 1).all()
    plan, scores = upscaler.plan(image, budget=0.4), opencv_scores(image, 32, "laplacian")
    assert 0.35 < plan.cost <= 0.4
    assert scores[plan.branches == 1].min() > scores[plan.branches == 0].max()
    with pytest.raises(ValueError, match="armcuda calibrate"):
        upscaler.plan(image, eta=2)


@pytest.mark.parametrize("seed", range(5))
def test_switches_are_where_a_rising_eta_changes_a_bins_branch(seed):
    model = MODELS["plain"]
    quality = np.random.default_rng(seed).uniform(0, 1, (4, 12)).cumsum(0)
    tables = replace(model.tables, quality={"mse": quality}, default_eta={"mse": 1})
    branches = np.zeros(12, np.uint8)
    for switch in switches(model.costs, quality):
        assert np.array_equal(
            tables.branch_of_bin("mse", switch.eta * 0.99999, model.costs), branches
        )
        branches[switch.bin] = switch.branch
    assert (branches == 3).all()


def test_one_branch_costs_its_share():
    upscaler, image = Upscaler(MODELS["fsrcnn"]), patchy_image(50, 70)
    costs = [upscaler.plan(image, branch=branch).cost for branch in range(4)]
    assert costs == pytest.approx(upscaler.model.costs)
    assert (costs[0], costs[-1]) == (0, 1)


@pytest.mark.parametrize("rule", ["mse", "psnr"])
@pytest.mark.parametrize("eta", [0, 0.05, 0.3, 1, 5, 1e300])
def test_eta_takes_the_branch_of_most_worth(rule, eta):
    model, image = MODELS["plain"], patchy_image(150, 210, 16)
    bins = (opencv_scores(image, 16, "laplacian") / 160 * 12).astype(int).clip(0, 11)
    worth = eta * model.tables.quality[rule] - np.array(model.costs)[:, None]
    plan = Upscaler(model, rule=rule).plan(image, eta)
    assert np.array_equal(plan.branches, worth.argmax(0)[bins])
    assert plan.patch == 16


def test_ties_go_to_the_cheaper_branch():
    model = MODELS["plain"]
    level = {rule: np.array([[0.0], [1], [1], [1]]) for rule in ("mse", "psnr")}
    upscaler = Upscaler(replace(model, tables=replace(model.tables, quality=level)))
    for dial in ({"eta": math.inf}, {"budget": 1}, {"budget": 7}):
        assert (upscaler.plan(patchy_image(40, 40), **dial).branches == 1).all()


@quick
@given(name=st.sampled_from(list(MODELS)), budget=st.floats(0, 1.2), **sizes)
def test_a_budget_is_met_from_below_and_spent_while_that_helps(name, budget, height, width, seed):
    upscaler, image = Upscaler(MODELS[name]), patchy_image(height, width, 16, seed=seed)
    plan = upscaler.plan(image, budget=budget)
    assert plan.cost <= budget
    if budget - plan.cost <= 0.05 or plan.cost == 1:
        return
    tables = upscaler.model.tables
    scores = edge_scores(Image(image), 16, "laplacian")
    quality = tables.quality["mse"][:, tables.bin_of(scores)]
    for branch, row, column in np.ndindex(quality.shape):
        if quality[branch, row, column] > quality[plan.branches[row, column], row, column]:
            better = plan.branches.astype(np.uint8)
            better[row, column] = branch
            assert upscaler.planner.cost(better, (height, width)) > budget


def test_the_marginal_bin_is_split_by_score_and_then_by_position():
    model = MODELS["plain"]
    only_widest = {rule: np.array([[0.0], [0], [0], [1]]) for rule in ("mse", "psnr")}
    planner = Planner(replace(model, tables=replace(model.tables, quality=only_widest)))
    scores = np.full((20, 20), 500, np.int32)
    scores[-1] = 600
    branches = planner.spend(scores, (320, 320), 0.5)
    assert (branches[-1] == 3).all()
    in_order = branches[:-1].reshape(-1).astype(int)
    assert (in_order[0], in_order[-1]) == (3, 0)
    assert (np.diff(in_order) <= 0).all()
    assert 0.49 < planner.cost(branches, (320, 320)) <= 0.5


@pytest.mark.parametrize("dial", [{"eta": 1}, {"budget": 0.3}, {"branch": 2}])
def test_each_image_of_a_batch_is_planned_alone_and_alike_on_every_engine(dial):
    images = torch.tensor(np.stack([patchy_image(70, 90, 16, seed=seed) for seed in range(3)]))
    images = images.permute(0, 3, 1, 2)
    upscaler = Upscaler(MODELS["plain"])
    plan = Upscaler(MODELS["plain"], backend="torch").plan(images, **dial)
    assert (plan.branches.shape, plan.cost.shape) == ((3, 5, 6), (3,))
    for index, image in enumerate(images):
        alone = upscaler.plan(image, **dial)
        assert np.array_equal(plan.branches[index], alone.branches)
        assert plan.cost[index] == alone.cost
        assert torch.equal(upscaler(images, **dial)[index], upscaler(image, **dial))


def test_one_branch_serves_every_default_model_but_not_a_named_one():
    assert (
        max(open_model(name).graph.branches for name in DEFAULT_MODELS.values()) == DEFAULT_BRANCHES
    )
    image = patchy_image(9, 9)
    assert (
        Upscaler(scale=1).plan(image, branch=3).branches
        == Upscaler("restore").model.graph.branches - 1
    )
    with pytest.raises(ValueError, match="branch must be 0 to 3"):
        Upscaler(scale=1).plan(image, branch=4)
    with pytest.raises(ValueError, match="branch must be 0 to 2"):
        Upscaler("restore").plan(image, branch=3)
