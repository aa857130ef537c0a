"""One step of supernet training."""

from __future__ import annotations

from typing import assert_never

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from armcuda.engines.torch_engine import without_tf32
from armcuda.networks.costs import paper_flops
from armcuda.networks.supernet import Supernet
from armcuda.training.batches import Batches, Crops
from armcuda.training.losses import loss_of
from armcuda.training.optimizers import Muon, PrefixAdam
from armcuda.training.processes import HALF_TYPES
from armcuda.training.recipes import Recipe
from armcuda.training.soap import Soap

# fp16 gradients vanish unless the loss is scaled. Each step takes the first scale that does not
# overflow, so there is no scaler whose state a checkpoint would need.
FP16_LOSS_SCALES = (2.0**14, 2.0**9, 2.0**4, 1.0)


class Trainer:
    """Each step depends only on the seed, its number and the state, so a run can resume exactly."""

    def __init__(
        self,
        supernet: Supernet,
        crops: Crops,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        precision: str = "fp32",
    ) -> None:
        self.supernet = supernet.to(device)
        self._recipe, self._seed, self._precision = recipe, seed, precision
        self.optimizer = _optimizer(self.supernet, recipe)
        self.steps_done = 0
        # The loss is taken in the targets' type. Small squares would vanish in fp16.
        wanted_type = torch.bfloat16 if precision == "bf16" else torch.float32
        rank = dist.get_rank() if dist.is_initialized() else 0
        self.batches = Batches(crops, supernet, recipe, seed, rank, wanted_type)
        self._local_loss = _Loss(supernet, recipe, precision)
        self._loss: nn.Module = self._local_loss
        if dist.is_initialized():
            self._loss = nn.parallel.DistributedDataParallel(self._local_loss)
        graph = supernet.graph
        flops = np.array([paper_flops(graph, branch) for branch in range(1, graph.branches)])
        odds = (flops / flops[-1]) ** recipe.power
        self._odds = odds / odds.sum()

    def draw_branch(self, step: int) -> int:
        """The same on every rank."""
        rng = np.random.default_rng([self._seed, step, 0])
        return 1 + int(rng.choice(len(self._odds), p=self._odds))

    @without_tf32()
    def step(self) -> float:
        """Trains one width on one batch, or it and the widest, and returns the loss."""
        branch = self.draw_branch(self.steps_done)
        batch = self.batches.at(self.steps_done)
        for loss_scale in FP16_LOSS_SCALES if self._precision == "fp16" else (1.0,):
            losses = self._loss(*batch, branch)
            # Ranks share their gradients, so they all try again, or stop, together.
            if self._backward(losses.sum(), loss_scale):
                break
        else:
            raise self._not_finite()
        trained = self.supernet.graph.branches - 1 if self._recipe.mentor else branch
        self.optimizer.step(
            self.supernet.prefixes(trained), self._recipe.rate_share(self.steps_done)
        )
        self.steps_done += 1
        return float(losses[0].item())

    @torch.no_grad()
    def check_finite(self) -> None:
        """Raises if the last update left weights on which the next step could fail."""
        batch = self.batches.at(self.steps_done)
        for branch in range(1, self.supernet.graph.branches):
            if not self._local_loss(*batch, branch).isfinite().all():
                raise self._not_finite()

    def _not_finite(self) -> FloatingPointError:
        return FloatingPointError(
            f"the loss or its gradient is not finite at step {self.steps_done + 1}"
        )

    def _backward(self, loss: Tensor, loss_scale: float) -> bool:
        """Leaves the clipped gradients, and tells whether they are finite."""
        self.supernet.zero_grad()
        # An infinite L1 loss has a finite gradient. Multiplying by 0 makes that NaN, so it is seen.
        torch.autograd.backward(loss, loss.detach() * 0 + loss_scale)
        parameters = list(self.supernet.parameters())
        if loss_scale != 1:
            for parameter in parameters:
                assert parameter.grad is not None
                parameter.grad /= loss_scale
        return bool(nn.utils.clip_grad_norm_(parameters, 10.0).isfinite())


def _optimizer(supernet: Supernet, recipe: Recipe) -> PrefixAdam | Muon | Soap:
    weights = supernet.named_weights()
    match recipe.optimizer:
        case "adam":
            return PrefixAdam(weights, recipe.rate)
        case "muon":
            return Muon(weights, recipe.rate, supernet.first_kernels, recipe.contrast)
        case "soap":
            return Soap(weights, recipe.rate)
        case _:
            assert_never(recipe.optimizer)


class _Loss(nn.Module):
    """A step's losses. It is a module since DistributedDataParallel allows one call a step."""

    def __init__(self, supernet: Supernet, recipe: Recipe, precision: str) -> None:
        super().__init__()
        self.supernet, self._recipe, self._half_type = supernet, recipe, HALF_TYPES.get(precision)

    def forward(self, inputs: Tensor, wanted: Tensor, branch: int) -> Tensor:
        """The drawn branch's loss, after that of the widest where it is the mentor."""
        recipe, graph = self._recipe, self.supernet.graph
        widest, losses = graph.branches - 1, []
        if recipe.mentor and branch != widest:
            best = self._result(inputs, widest).to(wanted.dtype)
            losses.append(loss_of(recipe.loss, best - wanted, graph.scale, recipe.smoothness))
            wanted = torch.lerp(wanted, best.detach(), recipe.mentor)
        errors = self._result(inputs, branch).to(wanted.dtype) - wanted
        return torch.stack([*losses, loss_of(recipe.loss, errors, graph.scale, recipe.smoothness)])

    def _result(self, inputs: Tensor, branch: int) -> Tensor:
        with torch.autocast(inputs.device.type, self._half_type, self._half_type is not None):
            return self.supernet.learned_part(inputs, branch)
