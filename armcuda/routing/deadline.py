"""Turns a deadline into a budget, taking a frame's time as `floor + rate * cost`.

The floor is the time of interpolating everything, and the rate that of the widest branch on top.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from statistics import median

# The share of the deadline to aim at: the first on a jittery machine, the second on a steady one.
AIMS = (0.78, 0.88)
FIRST_BUDGET = 0.05
# Interpolating a pixel takes about as long as this many of a network's multiply-adds. That keeps
# the first try of a very large network from taking seconds.
INTERPOLATION_MULTIPLY_ADDS = 5000
FASTEST_GROWTH = 4
# The first frame also pays for cold caches and fresh memory.
WARM_UP_FRAMES = 2
RATE_FRAMES = 5
JITTER_FRAMES = 30
LATE_FRAMES_BEFORE_RESTART = 3
SETTLING_FRAMES = 10
# A frame that did less than this share of its plan's work says too little about the rate.
TELLING_SHARE = 0.5


def affordable_budget(floor: float, rate: float, deadline_ms: float, aim: float = AIMS[0]) -> float:
    return min(max(aim * deadline_ms - floor, 0) / rate, 1)


def rate_of(cost: float, milliseconds: float, floor: float) -> float:
    # Just above the floor the difference is mostly noise, so err on the slow side.
    return max(milliseconds - floor, 0.1 * milliseconds, 1e-9) / cost


def start_timer(device: str) -> Callable[[], float]:
    """Returns a function that gives the milliseconds since now, once the device has caught up."""
    if not device.startswith("cuda"):
        start = time.perf_counter()
        return lambda: (time.perf_counter() - start) * 1000
    import torch

    stream = torch.cuda.current_stream(device)
    first = stream.record_event(torch.cuda.Event(enable_timing=True))

    def elapsed_ms() -> float:
        last = stream.record_event(torch.cuda.Event(enable_timing=True))
        last.synchronize()
        return float(first.elapsed_time(last))

    return elapsed_ms


class DeadlineController:
    """Chooses each frame's budget from the times of those before it, as the load changes.

    It slows down after one slow frame, and speeds up once most recent frames were fast.
    """

    def __init__(self, deadline_ms: float, multiply_adds: int) -> None:
        """`multiply_adds` are the widest branch's for one pixel."""
        self._deadline, self._multiply_adds = deadline_ms, multiply_adds
        self._floor = float("inf")
        self._rates: deque[float] = deque(maxlen=RATE_FRAMES)
        self._surprises: deque[float] = deque([1.0], maxlen=JITTER_FRAMES)
        self._frames = self._late_frames = self._late_interpolations = 0
        self.budget = 0.0  # for the next frame

    @property
    def out_of_reach(self) -> bool:
        return self._late_interpolations >= WARM_UP_FRAMES

    @property
    def has_settled(self) -> bool:
        """Until then it needs frames that are made whole."""
        return self._frames >= SETTLING_FRAMES

    def record_partial(
        self, planned: float, done: float, reused: float, milliseconds: float
    ) -> None:
        """For a frame of which a share of the patches, `reused`, took no time."""
        if not reused:
            self.record(done, milliseconds)
        elif done >= TELLING_SHARE * planned or milliseconds > self._deadline:
            self.record(done, milliseconds + reused * self._floor)

    def record(self, cost: float, milliseconds: float) -> None:
        late = milliseconds > self._deadline
        self._frames += 1
        self._late_frames = self._late_frames + 1 if late else 0
        self._late_interpolations = self._late_interpolations + 1 if late and cost == 0 else 0
        self._floor = min(self._floor, milliseconds)
        self._learn_rate(cost, milliseconds)
        aim = min(max(1 / max(self._surprises), AIMS[0]), AIMS[1])
        if (
            self._frames < WARM_UP_FRAMES
            or self._late_frames >= LATE_FRAMES_BEFORE_RESTART
            or (cost == 0 and milliseconds >= aim * self._deadline)
        ):
            self.budget = 0.0
        elif self._rates:
            affordable = affordable_budget(self._floor, self._rate(), self._deadline, aim)
            self.budget = min(affordable, max(FASTEST_GROWTH * self.budget, FIRST_BUDGET))
        else:
            guess = max(self._floor, 1e-9) * self._multiply_adds / INTERPOLATION_MULTIPLY_ADDS
            first = min(affordable_budget(self._floor, guess, self._deadline, aim), FIRST_BUDGET)
            # An image of few patches spends nothing until the budget covers a whole one.
            self.budget = min(max(1.5 * self.budget, first), 1)

    def _learn_rate(self, cost: float, milliseconds: float) -> None:
        if cost > 0:
            if len(self._rates) == RATE_FRAMES:
                self._surprises.append(milliseconds / (self._floor + self._rate() * cost))
            self._rates.append(rate_of(cost, milliseconds, self._floor))
        elif self._rates and self.budget < 3 * FIRST_BUDGET:
            # No network runs, so nothing would show that a load has passed. Let the rate fade.
            self._rates.append(0.95 * self._rates[-1])

    def _rate(self) -> float:
        return max(self._rates[-1], median(self._rates))
