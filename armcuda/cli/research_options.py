"""What the research commands share of their command lines."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from armcuda.atomic import refuse_input
from armcuda.calibration.machine import Machine
from armcuda.data.damage import DAMAGES
from armcuda.data.teacher import TRUTH_SHARE, Teacher
from armcuda.models.catalogue import DEFAULT_SCALE
from armcuda.networks.graph import SCALES
from armcuda.training.checkpoint import open_trained
from armcuda.training.warm_start import start_name

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
MODEL_HELP = "a shipped name, a model file, a training checkpoint or a community model"
DATA_HELP = "a folder of pictures, or one of HR and LR folders as DIV2K lays them out"


def add_scale_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scale", type=int, choices=SCALES, help="of a shipped model (default: 4)")


def add_damage_options(parser: argparse._ActionsContainer, default: str) -> None:
    parser.add_argument("--damage", choices=DAMAGES, help=f"of the inputs (default: {default})")


def add_loss_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--loss", type=float, metavar="DB", help="that the default eta may give up (usually 0.03)"
    )


def add_teacher_options(parser: argparse.ArgumentParser, meaning: str) -> None:
    group = parser.add_argument_group("teacher")
    group.add_argument("--teacher", metavar="MODEL", help=meaning)
    group.add_argument(
        "--truth-share",
        type=float,
        metavar="S",
        help=f"the truth's share in the target for the worst damage (default: {TRUTH_SHARE}, "
        "or as trained)",
    )
    group.add_argument(
        "--clean-truth-share",
        type=float,
        metavar="S",
        help="the same for nearly clean inputs (default: as --truth-share)",
    )


def teacher_from(
    arguments: argparse.Namespace, machine: Machine, trained: Mapping[str, Any] | None = None
) -> Teacher | None:
    """`trained` is a student's record, whose shares are the defaults."""
    shares = given(arguments, ("truth_share", "clean_truth_share"))
    if arguments.teacher is None:
        if shares:
            raise ValueError("a share of the truth needs --teacher")
        return None
    if "truth_share" not in shares:
        shares = {"truth_share": TRUTH_SHARE, **(trained or {}), **shares}
    share, name = shares["truth_share"], start_name(arguments.teacher, DEFAULT_SCALE)
    upscaler = machine.upscaler(open_trained(arguments.teacher, backend=machine.backend))
    return Teacher(name, upscaler, share, shares.get("clean_truth_share", share))


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the command line has."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def machine_from(arguments: argparse.Namespace) -> Machine:
    """Also gives torch, which reduces pictures and trains, the threads asked for."""
    if arguments.threads is not None:
        if not 0 < arguments.threads < 2**16:
            raise ValueError(f"--threads must be from 1 to 65535, not {arguments.threads}")
        torch.set_num_threads(arguments.threads)
    return Machine(arguments.device, arguments.threads, getattr(arguments, "backend", None))


def prepare_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Makes the file's folder, and refuses now what would fail once the work is done."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ValueError(f"{path} must be a file whose name ends in {' or '.join(suffixes)}")
    refuse_input(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write in {path.parent}")
