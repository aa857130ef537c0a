"""Parses the command line, reports errors in one line, and stops when told."""

from __future__ import annotations

import argparse
import errno
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn, TextIO

from armcuda import __version__
from armcuda.atomic import remove_unfinished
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
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # the last is Windows's Ctrl-Break
STOP_SECONDS = 0.9  # what `upscale` gets to stop by itself


class Stopped(KeyboardInterrupt):
    """Any of the signals, whose number it holds."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A codec or a pipe may keep a thread waiting, and `upscale` has nothing to save at its end.
    hurried = argv is None and words[:1] == ["upscale"]
    with redirect_stdout(_Lines(sys.stdout)), redirect_stderr(_Lines(sys.stderr)):
        try:
            with _stopping_on_signals(hurried):
                return _run(words)
        except USER_ERRORS as error:
            cause = "there is not enough memory" if isinstance(error, MemoryError) else error
            print(f"armcuda: {str(cause) or type(error).__name__}", file=sys.stderr)
            return 1
        except KeyboardInterrupt as stop:
            remove_unfinished()  # a second signal may have cut the cleaning short
            return SIGNALLED + (stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT)
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            if argv is None:
                gc.freeze()  # Python's exit would spend a quarter of a short run on collecting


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
def _stopping_on_signals(hurried: bool) -> Iterator[None]:
    """If `hurried`, further signals leave the cleaning alone, and the process ends in time."""
    received: list[int] = []

    def end() -> NoReturn:
        remove_unfinished()
        os._exit(SIGNALLED + received[0])

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        if hurried and len(received) > 1:
            return
        if hurried:
            threading.Timer(STOP_SECONDS, end).start()
        raise Stopped(number)

    with ExitStack() as restore:
        for number in (getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)):
            is_ignored = signal.getsignal(number) in (signal.SIG_IGN, None)  # as under nohup
            if threading.current_thread() is threading.main_thread() and not is_ignored:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if hurried and received:
                end()


class _Lines:
    """A stream of text for people. The work goes on if nobody reads it, or it lacks a letter."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: PTH123, SIM115

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        with self._until_closed():
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._until_closed():
            self._stream.flush()

    @contextmanager
    def _until_closed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows's
                raise
            # Python would fail again when it flushes the stream at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
