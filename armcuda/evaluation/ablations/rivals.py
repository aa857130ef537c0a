"""The two designs that the papers argue against: SRCNN, and ClassSR's separate networks."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from armcuda.calibration.survey import Survey
from armcuda.calibration.tables import outcome_of_plans
from armcuda.data.inputs import Inputs, Pair
from armcuda.data.metrics import psnr
from armcuda.data.reduction import Levels, resize
from armcuda.evaluation.ablations.bench import USUAL, Bench, Curve, Point
from armcuda.evaluation.ablations.lab import Lab
from armcuda.evaluation.ablations.training import USUAL_SUBNETS, even_widths
from armcuda.models.model import Model
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.builder import Builder, build_graph
from armcuda.networks.costs import parameter_count
from armcuda.networks.graph import Graph
from armcuda.routing.planner import Branches
from armcuda.training.batches import Crops

# ClassSR's weights for its losses: on the picture, on a clear choice, and on equal use of each.
IMAGE_WEIGHT, CHOICE_WEIGHT, BALANCE_WEIGHT = 2000, 1, 6
CLASSIFIER_BATCH, CLASSIFIER_RATE, CLASSIFIER_WIDTH = 96, 1e-3, 128
CLASSIFIER_STRIDE = 4


@dataclass(frozen=True)
class Network:
    weights: int
    multiply_adds: int  # for one input pixel
    psnr: float


@dataclass(frozen=True)
class RivalResults:
    bicubic: float
    networks: dict[str, Network]  # SRCNN and ESPCN
    classified: Point  # ClassSR's one setting, with the cost of its classifier
    classified_counts: list[int]  # test patches of each of its networks
    weights: dict[str, int]  # of ClassSR, and of each of `curves`
    curves: dict[str, Curve]  # routed by tables


def srcnn(net: Builder, width: int, scale: int) -> None:
    """Dong and others' 9-1-5 network, which works on the bicubic enlargement."""
    x = net.conv(net.pad(net.resize(net.image, scale, "bicubic"), "edge"), width, 9, "relu")
    x = net.conv(x, max(width // 2, 1), 1, "relu")
    net.conv(x, 3, 5)


def srcnn_like(other: Graph) -> Graph:
    """The narrowest SRCNN that has as many weights as the other network."""

    def graph_of(width: int) -> Graph:
        return build_graph(srcnn, [width], other.scale, "srcnn")

    def weights_at(width: int) -> int:
        return parameter_count(graph_of(width))

    return graph_of(bisect_left(range(1024), parameter_count(other), lo=1, key=weights_at))


def ablate_rivals(lab: Lab, backbone: str) -> RivalResults:
    espcn = backbone_graph("espcn", lab.scale, backbone_graph("espcn", lab.scale).widths[-1:])
    networks = {}
    for name, graph in (("ESPCN", espcn), ("SRCNN", srcnn_like(espcn))):
        model = lab.train(graph, name)[0]
        (_, bicubic), (_, quality) = lab.bench(model, with_valid=False).single_branches()
        networks[name] = Network(model.parameters, model.multiply_adds(-1), quality)

    widths = even_widths(backbone_graph(backbone, lab.scale).widths[-1], USUAL_SUBNETS)
    # Power 0 gives each width as many steps as each of the separate networks has.
    shared = lab.bench(
        lab.train(backbone_graph(backbone, lab.scale, widths), "supernet", power=0)[0]
    )
    separate = [
        lab.train(
            backbone_graph(backbone, lab.scale, [width]),
            f"separate width {width}",
            _OneClass(lab.crops, rank, len(widths)),
            steps=max(lab.recipe.steps // len(widths), 1),
        )[0]
        for rank, width in enumerate(widths)
    ]
    benches = [lab.bench(model) for model in separate]
    # The separate networks cost what the supernet's widths do, so its model can price their plans.
    joined = Bench(
        shared.model, _joined([b.valid for b in benches]), _joined([b.test for b in benches])
    )
    classifier = _train_classifier(lab, separate)
    plans = list(_classify(classifier, lab))
    cost, quality = outcome_of_plans(joined.model, plans, joined.test)
    own_weights = sum(parameter.numel() for parameter in classifier.parameters())
    own_cost = own_weights / CLASSIFIER_STRIDE**2 / shared.model.multiply_adds(-1)
    counts = np.bincount(np.concatenate(plans, None), minlength=1 + len(widths))[1:]
    separate_weights = sum(model.parameters for model in separate)
    return RivalResults(
        bicubic,
        networks,
        (cost + own_cost, quality),
        counts.tolist(),
        {
            "ClassSR": separate_weights + own_weights,
            "separate, with tables": separate_weights,
            "supernet, with tables": shared.model.parameters,
        },
        {"separate, with tables": joined.curve(), "supernet, with tables": shared.curve()},
    )


@dataclass(frozen=True)
class _OneClass:
    """ClassSR trains each network on its own class. This takes one of a few crops, by hardness."""

    crops: Crops
    rank: int  # 0 is the easiest
    classes: int
    frames: int = 1

    def crop(self, rng: np.random.Generator) -> list[Pair]:
        pairs = [self.crops.crop(rng)[0] for _ in range(self.classes)]
        pairs.sort(key=lambda pair: -psnr(resize(pair.small, *pair.target.shape[:2]), pair.target))
        return [pairs[self.rank]]


def _joined(surveys: Sequence[Survey]) -> Survey:
    """The surveys of single networks, as that of one model with a branch for each."""
    return [
        replace(same[0], errors=np.stack([same[0].errors[0], *(each.errors[1] for each in same)]))
        for same in zip(*surveys, strict=True)
    ]


def _train_classifier(lab: Lab, networks: Sequence[Model]) -> nn.Module:
    """On as many crops as a network saw, with the networks held as they are."""
    rng = np.random.default_rng([lab.seed, len(networks)])
    steps = max(lab.recipe.steps // len(networks), 1)
    pairs = [lab.crops.crop(rng)[0] for _ in range(steps * lab.recipe.batch)]
    upscalers = [lab.machine.upscaler(network) for network in networks]
    errors = [
        [np.abs(each(pair.small, branch=1) / 255 - pair.target / 255).mean() for each in upscalers]
        for pair in pairs
    ]
    inputs, costs = (
        _as_batch(np.stack([pair.small for pair in pairs])),
        torch.tensor(errors).float(),
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(lab.seed)
        classifier = _classifier(len(networks))
    optimizer = torch.optim.Adam(classifier.parameters(), CLASSIFIER_RATE)
    for _ in range(steps):
        batch = rng.integers(len(pairs), size=CLASSIFIER_BATCH)
        odds = classifier(inputs[batch]).softmax(1)
        image_loss = (odds * costs[batch]).sum(1).mean()
        clearness = (odds[:, :, None] - odds[:, None]).abs().sum((1, 2)).mean() / 2
        imbalance = (odds.mean(0) - 1 / len(networks)).abs().sum()
        loss = IMAGE_WEIGHT * image_loss - CHOICE_WEIGHT * clearness + BALANCE_WEIGHT * imbalance
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return classifier


def _classifier(classes: int) -> nn.Module:
    wide = CLASSIFIER_WIDTH
    layers: list[nn.Module] = [nn.Conv2d(3, wide, CLASSIFIER_STRIDE, CLASSIFIER_STRIDE)]
    for channels in (wide, wide, wide, 32):
        layers += [nn.LeakyReLU(0.1), nn.Conv2d(wide, channels, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def _classify(classifier: nn.Module, lab: Lab) -> Iterator[Branches]:
    """Each test picture's plan."""
    side = USUAL.patch
    for example in lab.test:
        image = _as_batch(next(Inputs().of(example, lab.scale)).small[None])
        whole = F.pad(image, (0, -image.shape[3] % side, 0, -image.shape[2] % side), "replicate")
        rows = whole[0].unfold(1, side, side).unfold(2, side, side).permute(1, 2, 0, 3, 4)
        with torch.no_grad():
            choices = [classifier(row).argmax(1).numpy() for row in rows]
        yield (1 + np.stack(choices)).astype(np.uint8)


def _as_batch(pictures: Levels) -> Tensor:
    return torch.tensor(pictures).permute(0, 3, 1, 2) / 255
