"""The device and precision of a run, and its fellow processes under `torchrun`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = ("fp32", *HALF_TYPES)


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that train together."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, tensors: Iterable[torch.Tensor]) -> None:
        """Gives every process the leader's values."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)

    def share_number(self, number: int) -> int:
        tensor = torch.tensor(number, device=self.device)
        self.share([tensor])
        return int(tensor)

    def mean(self, value: float) -> float:
        if self.size == 1:
            return value
        tensor = torch.tensor(value, device=self.device)
        dist.all_reduce(tensor)
        return float(tensor) / self.size


def training_device(name: str | None) -> torch.device:
    """Under `torchrun`, each local rank takes the next GPU, counting from the one named."""
    name = name or "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError(f"--device must be cpu, cuda or cuda:N, not {name!r}")
    if name == "cpu":
        return torch.device(name)
    return torch.device("cuda", int(name[5:] or 0) + int(os.environ.get("LOCAL_RANK", 0)))


def default_precision(device: torch.device) -> str:
    if device.type == "cpu":
        return "fp32"
    # bf16 tensor cores came with sm_80.
    return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"


@contextmanager
def ranks_on(device: torch.device) -> Iterator[Ranks]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
