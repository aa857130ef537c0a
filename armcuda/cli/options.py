"""Options that several commands share."""

from __future__ import annotations

import argparse

from armcuda.models.tables import RULES


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu (the default), cuda or cuda:N; under torchrun, N is the first GPU"
    )
    parser.add_argument("--threads", type=int, help="CPU threads (default: every usable core)")


def add_rule_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rule", choices=RULES, help="the table that routes (default: mse)")
