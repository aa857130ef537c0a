"""Puts the declared options on a command line."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

from armcuda.options import FILE_OPTIONS, flag_of


def add_options(parser: argparse._ActionsContainer, names: Iterable[str], **extra: Any) -> None:
    for name in names:
        option = FILE_OPTIONS[name]
        if option.kind is bool:
            parser.add_argument(flag_of(name), action="store_true", help=option.help)
            continue
        stated = "" if option.default is None else f" (default: {option.default})"
        rules: dict[str, Any] = {"type": option.kind, "default": option.default}
        rules |= {"choices": option.choices, "help": option.help + stated, **extra}
        parser.add_argument(flag_of(name), **rules)


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ["device", "threads"])


def add_rule_option(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ["rule"])
