"""Why a model does not run on our kernels: they lack something, it is refused, or it is damaged."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from armcuda.networks.node_checks import MAX_WEIGHTS

LONGEST_REASON = 300


class UnsupportedError(ValueError):
    """The message names what the model needs, such as "the operation Softmax"."""


class RefusedError(ValueError):
    """No runtime gets this model. The message says why, as a clause."""


class BlamedError(ValueError):
    """The message already names a file."""


def supported(holds: object, need: str) -> None:
    if not holds:
        raise UnsupportedError(need)


def intact(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def check_channels(count: int) -> None:
    if count not in (1, 3):
        raise RefusedError(f"it has an input of {count} channels, not grey or RGB")


def check_weight_count(count: int) -> None:
    supported(count <= MAX_WEIGHTS, f"over {MAX_WEIGHTS:,} weights")


def check_weight_bytes(size: int) -> None:
    supported(size <= 4 * MAX_WEIGHTS, f"over {4 * MAX_WEIGHTS >> 20} MB of weights")


def check_operations(used: Iterable[str], known: Iterable[str]) -> None:
    """Names all that are missing at once, before any weight is read."""
    lacking = sorted({*used} - {*known})
    supported(not lacking, f"the operation{'s' * (len(lacking) > 1)} {', '.join(lacking)}")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns whatever a file's content leads to into one line that names the file."""
    try:
        with np.errstate(all="ignore"):  # `Model` refuses weights that are not finite
            yield
    except BlamedError:
        raise
    except RefusedError as error:
        raise BlamedError(f"{path} is refused: {one_line(str(error))}") from error
    except UnsupportedError as error:
        raise BlamedError(f"{path} needs what armcuda lacks: {one_line(str(error))}") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        reason = str(error) if isinstance(error, ValueError) else repr(error)
        raise BlamedError(f"{path} is damaged, or not a model: {one_line(reason)}") from error


def one_line(reason: str) -> str:
    """A reason may quote the file, which must not get to steer a terminal."""
    shown = "".join(char if char.isprintable() else " " for char in reason[:LONGEST_REASON])
    return shown + "..." * (len(reason) > LONGEST_REASON)
