"""`armcuda info`."""

from __future__ import annotations

import argparse
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from armcuda import __version__, _cpu
from armcuda.engines.cuda.engine import describe_cuda
from armcuda.extras import EXTRAS, has_extra
from armcuda.models.any_model import GUEST_NAMES, AnyModel
from armcuda.models.catalogue import open_model, shipped_models
from armcuda.models.description import amount, describe_file
from armcuda.models.fetching import FETCHED
from armcuda.models.guests.model import GuestModel
from armcuda.models.guests.opening import network_type
from armcuda.native import default_threads, instruction_set


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a model's name or file, to describe that instead")
    parser.add_argument("--scale", type=int, help="of a shipped model (default: 4)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.model is None:
        _print_install()
        return 0
    try:
        model = open_model(arguments.model, arguments.scale)
    except ModuleNotFoundError:
        _print_facts({"Model": describe_file(Path(arguments.model))})
        raise
    _print_facts(_model_facts(model))
    return 0


def _print_install() -> None:
    isa, usable = instruction_set(), ", ".join(_cpu.instruction_sets())
    print(f"armcuda {__version__}")
    engines = {
        "CPU engine": f"{isa} (of {usable}), threads: {default_threads()}",
        "Video planes": f"{isa}, {'in int8' if _cpu.has_int8(isa) else 'in fp32'}",
        "CUDA engine": describe_cuda(),
    }
    _print_facts(engines | {name: _runtime_facts(extra) for extra, name in GUEST_NAMES.items()})
    print("Models:")
    for name, scales in shipped_models().items():
        model = open_model(name, scales[-1])
        print(
            f"  {name:12} {' '.join(f'x{scale}' for scale in scales):12}"
            f"widths {', '.join(map(str, model.widths))}; "
            f"up to {amount(model.multiply_adds(-1))} multiply-adds a pixel at x{model.scale}"
        )
    print(f"  {'nearest':12} any scale; makes each pixel a block")
    print(f"Fetched on first use: {', '.join(FETCHED)}")


def _runtime_facts(extra: str) -> str:
    if not has_extra(extra):
        return f'not installed: pip install ".[{extra}]"'
    if extra == "spandrel":  # it takes seconds to import, and has torch's devices
        return version(extra)
    gpus = (f"{device} ({name})" for device, name in network_type(extra).gpus().items())
    return f"{import_module(EXTRAS[extra][0]).__version__}, on {', '.join(['cpu', *gpus])}"


def _model_facts(model: AnyModel) -> dict[str, str]:
    work = ", ".join(amount(model.multiply_adds(branch)) for branch in range(1, model.branches))
    facts = {
        "Architecture": model.architecture,
        "Scale": f"x{model.scale}",
        "Colour": "RGB" if model.channels == 3 else "luma only",
        "Weights": f"{model.parameters:,}",
        "Widths": ", ".join(map(str, model.widths)) if model.branches > 2 else "one",
        "Work": f"{work} multiply-adds for each input pixel",
        "Dial": "eta, budget and deadline" if model.tables else "budget and deadline (no eta)",
        "Runtime": model.runtime_name(model.runtime),
    }
    if isinstance(model, GuestModel):
        facts["Work"] = f"about {facts['Work']}"
        facts["Runtime"] += f", as it has {model.lacks}"
    return facts


def _print_facts(facts: dict[str, str]) -> None:
    for name, fact in facts.items():
        # A file chooses some of these words, and must not get to steer a terminal.
        print(f"{name + ':':14}{''.join(char if char.isprintable() else ' ' for char in fact)}")
