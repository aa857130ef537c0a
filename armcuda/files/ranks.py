"""Sharing files among the processes that `torchrun` starts."""

from __future__ import annotations

import importlib.util
import os
import re
from dataclasses import dataclass
from datetime import timedelta

from armcuda.files.jobs import Job


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1
    local: int | None = None

    @staticmethod
    def from_environment() -> Rank:
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return Rank()
        index, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if not 0 <= index < count:
            raise ValueError(f"RANK is {index}, which is not below WORLD_SIZE, {count}")
        return Rank(index, count, int(os.environ.get("LOCAL_RANK", index)))

    @property
    def is_launched(self) -> bool:
        """Whether torchrun started the other ranks. RANK alone may be left over in a shell."""
        return "TORCHELASTIC_RUN_ID" in os.environ

    def share(self, jobs: list[Job]) -> list[Job]:
        """Films too few to go round are given to every rank, and the ranks share their pieces."""
        films = [job for job in jobs if job.is_video]
        if len(films) >= self.count:
            return jobs[self.index :: self.count]
        return [job for job in jobs if not job.is_video][self.index :: self.count] + films

    def device(self, asked: str | None) -> str | None:
        """This rank's own GPU. Ranks on one machine count on from a "cuda:N" that was asked for."""
        crowded = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1
        first = re.fullmatch(r"cuda(?::(\d+))?" if crowded else "cuda()", asked or "cuda")
        if self.local is None or first is None or int(first[1] or 0) >= (gpus := usable_gpus()):
            return asked
        return f"cuda:{(int(first[1] or 0) + self.local) % gpus}"

    def finish(self, failed: bool) -> None:
        """torchrun kills every rank when one exits with an error, so a failed rank waits."""
        if self.count == 1 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
            return
        from torch.distributed import TCPStore  # type: ignore[attr-defined]

        store = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        keys = [f"armcuda/finished/{attempt}/{index}" for index in range(self.count)]
        store.set(keys[self.index], "")
        if failed:
            store.wait(keys, timedelta(days=20))


def usable_gpus() -> int:
    if importlib.util.find_spec("armcuda._cuda") is None:
        return 0
    import torch

    return torch.cuda.device_count()
