"""The setting that trades work for quality."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real


@dataclass(frozen=True)
class Dial:
    """At most one is set. With none, a model takes its default `eta`."""

    eta: float | None = None
    budget: float | None = None
    branch: int | None = None
    deadline_ms: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) > 1:
            raise ValueError(f"give one dial, not {' and '.join(given)}")
        for name, value in given.items():
            kind, wanted = (Integral, "a whole number") if name == "branch" else (Real, "a number")
            if isinstance(value, bool) or not isinstance(value, kind):
                raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
            if name != "branch" and not float(value) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value}")
