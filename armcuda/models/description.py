"""Models in words, for `armcuda info` and the page."""

from __future__ import annotations

from pathlib import Path

from armcuda.extras import has_extra
from armcuda.models.any_model import GUEST_NAMES, AnyModel
from armcuda.models.catalogue import is_ours
from armcuda.models.container import read_container
from armcuda.models.guests.opening import file_network
from armcuda.models.importing.errors import blaming
from armcuda.models.importing.opening import LACKS, ForeignFile
from armcuda.models.model import Model


def describe_file(path: Path) -> str:
    """One line. It runs nothing and imports no runtime, so a guest's scale stays unknown."""
    if is_ours(path):
        tensors, stored = read_container(path, "model")
        if "guest" not in stored:
            return _summary(Model.from_stored(tensors, stored))
        return f"calibrated; {_needs(stored['guest'])}"
    file = ForeignFile(path)
    with blaming(path):
        try:
            return _summary(file.readings()[0])
        except LACKS:
            contents = file.contents()
        if file.kind == "spandrel":
            weights = amount(sum(array.size for array in contents.values()))
            return f"{weights} weights; {_needs(file.kind)}"
        network = file_network(file.kind, contents)
    return f"{network.architecture}, {amount(network.parameters)} weights; {_needs(file.kind)}"


def amount(count: float) -> str:
    """Such as 70K or 1.2M."""
    unit, letter = next((u, s) for u, s in ((1e6, "M"), (1e3, "K"), (0, "")) if count >= u)
    share = count / max(unit, 1)
    return f"{share:.{int(unit > 0 and share < 10)}f}{letter}"


def _summary(model: AnyModel) -> str:
    work = amount(model.multiply_adds(-1))
    return f"{model.architecture} x{model.scale}, {work} multiply-adds a pixel"


def _needs(kind: str) -> str:
    if kind not in GUEST_NAMES:
        raise ValueError("its kind of guest is unknown: upgrade armcuda")
    missing = "" if has_extra(kind) else f" (needs the {kind} extra)"
    return f"runs on {GUEST_NAMES[kind]}{missing}"
