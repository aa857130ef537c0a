"""Parses the command line and reports errors in one line."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from armcuda import __version__
from armcuda.extras import require_extra

# Each has a module here with `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "upscale": ("upscale", "enlarge pictures, folders and videos"),
    "view": ("view", "try models and the dial on your pictures, in the browser"),
    "compare": ("compare", "write a sheet of one crop through several models"),
    "train": ("train", "train a supernet on a folder of pictures"),
    "calibrate": ("calibrate", "build a model's look-up tables from your pictures"),
    "eval": ("evaluate", "measure quality, work and time on a folder"),
    "ablate": ("ablate", "rerun the ARM paper's ablations"),
    "export": ("export", "write one branch as a shader for mpv, an ncnn model or ONNX"),
    "info": ("info", "describe this install, or a model"),
}
NEED_TRAIN_EXTRA = ("train", "calibrate", "eval", "ablate")
USER_ERRORS = (ValueError, OSError, RuntimeError, FloatingPointError, MemoryError, ImportError)
SIGNALLED = 128  # a shell reports a signal as this plus its number


class Terminated(KeyboardInterrupt):
    """SIGTERM, which cleans up as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with _sigterm_as_interrupt():
            return _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except USER_ERRORS as error:
        print(f"armcuda: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        return SIGNALLED + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="armcuda", description="Any-time super-resolution.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        # Only the chosen command is imported, as some need torch.
        if words[:1] == [name]:
            if name in NEED_TRAIN_EXTRA:
                require_extra("train", name)
            module = importlib.import_module(f"armcuda.cli.{module_name}")
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    return int(module.run(arguments))


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # only it may handle signals
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
