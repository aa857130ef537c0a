"""Single steps: the recipes, the optimizers, precision and warm starts."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import random_weights
from training.picture_sets import picture_folder

from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.supernet import Supernet
from armcuda.training import batches, processes
from armcuda.training import trainer as trainer_module
from armcuda.training.crops import CropSource
from armcuda.training.losses import loss_of
from armcuda.training.optimizers import PrefixAdam, orthogonalise
from armcuda.training.recipes import FAST, PAPER, POLISH, default_steps, recipe_for
from armcuda.training.trainer import Trainer
from armcuda.training.warm_start import warm_start


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder = picture_folder(tmp_path_factory.mktemp("pictures"))
    crops = CropSource(PictureFolder(folder, 2), replace(PAPER, patch=11), Inputs(), folder)
    yield crops
    crops.close()


@pytest.fixture
def new_trainer(crops):
    def make(recipe, backbone="fsrcnn", widths=None, precision="fp32"):
        supernet = Supernet(backbone_graph(backbone, 2, widths))
        return Trainer(supernet, crops, replace(recipe, batch=2), 0, torch.device("cpu"), precision)

    return make


def first_batch(crops, numbers=(0, 1)):
    """Inputs and truths as plain floats, made without `Batches`."""
    pairs = [crops.crop(np.random.default_rng([0, number, 1]))[0] for number in numbers]
    sides = [pair.small for pair in pairs], [pair.target for pair in pairs]
    return (torch.tensor(np.stack(side)).permute(0, 3, 1, 2) / 255 for side in sides)


def test_recipes_by_backbone_and_by_name():
    assert recipe_for("plain") == FAST and recipe_for("plain", "paper") == PAPER
    paper = recipe_for("fsrcnn")
    assert (paper.optimizer, paper.loss, paper.power, paper.rate) == ("adam", "l1", 2, 1e-3)
    assert (paper.batch, paper.patch, recipe_for("carn").rate) == (16, 32, 2e-4)
    assert [PAPER.rate_share(PAPER.steps * n // 3) for n in range(4)] == pytest.approx(
        [1, 0.75, 0.25, 0]
    )
    for scale in (1, 4, 8):
        graphs = (backbone_graph(name, scale) for name in ("plain", "plain-large", "carn"))
        assert [default_steps(graph) for graph in graphs] == [10_000, 10_000, 1000]


@pytest.mark.parametrize("power", [0, 2, 3])
def test_widths_are_drawn_by_the_papers_flops(power):
    supernet = Supernet(backbone_graph("fsrcnn", 4))
    trainer = Trainer(supernet, None, replace(PAPER, power=power), 0, torch.device("cpu"))
    shares = np.bincount([trainer.draw_branch(step) for step in range(2000)]) / 2000
    odds = np.array([141, 305, 468]) ** power
    assert shares == pytest.approx([0, *odds / odds.sum()], abs=0.03)


@pytest.mark.parametrize("backbone", ["fsrcnn", "carn"])
def test_the_papers_recipe_changes_only_the_drawn_width(new_trainer, backbone):
    trainer = new_trainer(replace(PAPER, power=0), backbone, (4, 8, 12))
    drawn = []
    for step in range(8):
        drawn.append(trainer.draw_branch(step))
        before = trainer.supernet.export_weights()
        trainer.step()
        moved = {name: w != before[name] for name, w in trainer.supernet.export_weights().items()}
        assert moved["first.weight"].any()
        for name, changes in moved.items():
            changes[trainer.supernet.prefixes(drawn[-1])[name]] = False
            assert not changes.any()
    assert min(drawn[drawn.index(3) :]) < 3, "momentum must have had a chance to leak"


def test_the_papers_loss_is_l1(new_trainer, crops):
    trainer = new_trainer(PAPER)
    inputs, truths = first_batch(crops)
    wanted = (trainer.supernet(inputs, trainer.draw_branch(0)) - truths).abs().mean()
    assert trainer.step() == pytest.approx(wanted.item(), rel=1e-5)


@pytest.mark.parametrize("recipe, luma_share", [(FAST, 0), (POLISH, 0.75)])
def test_our_losses_are_each_crops_rms(new_trainer, crops, recipe, luma_share):
    trainer = new_trainer(recipe, "plain")
    inputs, truths = first_batch(crops)
    errors = trainer.supernet(inputs, trainer.draw_branch(0)) - truths
    luma = 0.299 * errors[:, 0] + 0.587 * errors[:, 1] + 0.114 * errors[:, 2]
    squares = luma_share * (luma**2).mean((1, 2)) + (1 - luma_share) * (errors**2).mean((1, 2, 3))
    assert trainer.step() == pytest.approx((squares + 1e-6).sqrt().mean().item(), rel=1e-4)


def test_the_log_loss_weighs_a_faint_error_like_a_strong_one():
    noise = torch.randn(2, 12, 5, 7, generator=torch.Generator().manual_seed(0))
    errors = noise * torch.tensor([0.04, 0.4]).view(2, 1, 1, 1)
    halved = [errors * torch.tensor(each).view(2, 1, 1, 1) for each in ([0.5, 1], [1, 0.5])]
    faint, strong = (loss_of("log", errors, 2) - loss_of("log", each, 2) for each in halved)
    assert 0.9 < faint / strong < 1.1


def test_the_log_loss_minds_a_step_in_a_smooth_area_and_not_in_detail():
    rows = torch.arange(16.0).view(1, 1, 16, 1).expand(1, 12, 16, 9)
    steps, slope = ((each - each.mean()) / each.std() / 255 for each in (rows // 4 % 2, rows))
    assert loss_of("log", steps, 2, 0.08) > 3 * loss_of("log", slope, 2, 0.08)
    detail = 0.05 * torch.randn(rows.shape, generator=torch.Generator().manual_seed(0))
    assert loss_of("log", detail + steps, 2, 0.08) < 1.01 * loss_of("log", detail + slope, 2, 0.08)


def test_a_mentor_learns_the_truth_and_is_part_of_the_narrow_widths_target(new_trainer, crops):
    trainer = new_trainer(replace(FAST, mentor=0.3, power=-16), "plain", (4, 8))
    reference = Supernet(trainer.supernet.graph)
    inputs, truths = first_batch(crops)
    narrow, wide = reference(inputs, 1), reference(inputs, 2)
    errors = wide - truths, narrow - 0.7 * truths - 0.3 * wide.detach()
    sum((each.square().mean((1, 2, 3)) + 1e-6).sqrt().mean() for each in errors).backward()
    trainer.step()
    for ours, wanted in zip(trainer.supernet.parameters(), reference.parameters(), strict=True):
        assert torch.allclose(ours.grad, wanted.grad, atol=1e-5)


def test_a_reused_crop_is_made_once_and_dropped_after_its_last_use(new_trainer, crops, monkeypatch):
    monkeypatch.setattr(batches, "REUSE_GAP", 4)
    made, crop = [], crops.crop
    monkeypatch.setattr(crops, "crop", lambda rng: made.append(1) or crop(rng))
    source = new_trainer(replace(FAST, reuse=3)).batches
    steps = [source.at(step)[0] for step in range(60)]
    uses = Counter(one.numpy().tobytes() for inputs in steps for one in inputs)
    assert len(made) == len(uses) == 48 and sum(count == 3 for count in uses.values()) == 32
    assert len(source._kept) <= 10
    assert torch.equal(new_trainer(replace(FAST, reuse=3)).batches.at(41)[0], steps[41])


def test_prefix_adam_is_adam_on_a_whole_tensor():
    values = torch.randn(6, 5, 3, generator=torch.Generator().manual_seed(0))
    ours, theirs = (torch.nn.Parameter(values[0].clone()) for _ in range(2))
    optimizer, reference = PrefixAdam({"w": ours}, 0.01), torch.optim.Adam([theirs], 0.01)
    for gradient in values[1:]:
        ours.grad, theirs.grad = gradient, gradient.clone()
        optimizer.step({"w": (slice(None),)}, 1)
        reference.step()
    assert torch.allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("shape", [(2, 7, 27), (2, 27, 7)])
def test_muons_update_is_nearly_orthogonal(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrices) - left @ right, 2).max() < 0.35


@pytest.mark.parametrize(
    "precision, scales",
    [("bf16", None), ("fp16", None), ("fp16", (2.0**40, 2.0**10))],
)
def test_mixed_precision_gives_nearly_the_same_gradient(
    new_trainer, monkeypatch, precision, scales
):
    if scales:
        monkeypatch.setattr(trainer_module, "FP16_LOSS_SCALES", scales)
    gradients = []
    for kind in ("fp32", precision):
        trainer = new_trainer(FAST, "plain", (4, 8), kind)
        trainer.step()
        gradients.append(torch.cat([w.grad.flatten() for w in trainer.supernet.parameters()]))
    exact, mixed = gradients
    assert 0 < (mixed - exact).norm() < 0.1 * exact.norm()


def test_a_gpu_gets_the_half_type_that_it_has(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert processes.training_device("cuda") == torch.device("cuda:3")
    assert processes.training_device("cuda:2") == torch.device("cuda:5")
    assert processes.default_precision(processes.training_device(None)) == "fp32"
    for capability, precision in (((7, 5), "fp16"), ((8, 0), "bf16")):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: c)
        assert processes.default_precision(torch.device("cuda")) == precision


def test_an_infinite_l1_loss_stops_before_the_update(new_trainer):
    trainer = new_trainer(PAPER)
    trainer.supernet.named_weights()["last.bias"].data[0] = torch.inf
    before = trainer.supernet.export_weights()["first.weight"]
    with pytest.raises(FloatingPointError, match="not finite at step 1"):
        trainer.step()
    assert np.array_equal(trainer.supernet.export_weights()["first.weight"], before)


def test_a_warm_start_takes_the_body_from_another_scale_and_width():
    donor = backbone_graph("plain", 4, (4, 8))
    given, supernet = random_weights(donor), Supernet(backbone_graph("plain", 2, (4, 12)))
    fresh = supernet.export_weights()
    warm_start(supernet, donor, given)
    weights = supernet.export_weights()
    assert np.array_equal(weights["inner3.weight"][:8, :8], given["inner3.weight"])
    assert np.array_equal(weights["inner3.weight"][8:], fresh["inner3.weight"][8:])


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_a_warm_start_at_another_scale_adds_the_same_detail_reduced(scale):
    graph = backbone_graph("plain", 4, (8,))
    image = torch.rand(1, 3, 9, 11, generator=torch.Generator().manual_seed(0))
    given = random_weights(graph)
    donor, supernet = Supernet(graph, given), Supernet(backbone_graph("plain", scale, (8,)))
    warm_start(supernet, graph, given)
    theirs, ours = ((net(image) - net(image, 0)).contiguous() for net in (donor, supernet))
    wanted = torch.nn.functional.avg_pool2d(torch.kron(theirs, torch.ones(scale, scale)), 4)
    assert wanted.std() > 1e-3 and torch.allclose(ours, wanted, atol=1e-5)


def test_contrast_enlarges_only_the_first_layers_steps(new_trainer):
    def first_step(contrast):
        trainer = new_trainer(replace(FAST, steps=5, contrast=contrast), "espcn")
        before = trainer.supernet.export_weights()
        trainer.step()
        return {
            name: after - before[name] for name, after in trainer.supernet.export_weights().items()
        }

    usual, raised = first_step(1), first_step(5)
    assert np.array_equal(usual["inner.weight"], raised["inner.weight"])
    assert np.linalg.norm(raised["first.weight"]) > 3 * np.linalg.norm(usual["first.weight"])
    with pytest.raises(ValueError, match="needs Muon"):
        replace(PAPER, contrast=5)
