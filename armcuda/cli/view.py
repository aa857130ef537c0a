"""`armcuda view`."""

from __future__ import annotations

import argparse
import logging
import signal
import socket
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from werkzeug.serving import make_server

from armcuda.cli.options import add_options
from armcuda.files.settings import Settings
from armcuda.page.app import HOST, Page
from armcuda.page.library import Library, parsed

MACHINE_OPTIONS = ("device", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="pictures, videos or folders"
    )
    parser.add_argument("--models", type=Path, metavar="DIR", help="a folder of model files")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="(default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_options(parser, MACHINE_OPTIONS)


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port <= 65535:
        raise ValueError(f"port must be from 0 to 65535, not {arguments.port}")
    given = {name: getattr(arguments, name) for name in MACHINE_OPTIONS}
    fixed = tuple((name, str(value)) for name, value in given.items() if value is not None)
    _ = Settings(**parsed(fixed)).upscaler  # a wrong device fails here, not on the page
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it would print each request
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)  # a closed terminal cleans up too
    with (
        TemporaryDirectory(prefix="armcuda-view-") as private,
        closing(Page(Library(arguments.paths, arguments.models, Path(private), fixed))) as page,
        socket.create_server((HOST, arguments.port)) as listener,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # replies come in bits
        server = make_server(HOST, 0, page.app, threaded=True, fd=listener.fileno())
        origin = f"http://{HOST}:{listener.getsockname()[1]}"
        print(f"{origin}{page.path}\nCtrl-C stops it.", flush=True)
        if arguments.no_browser:
            page.ticket = None
        else:  # some browsers do not return until they are closed
            address = f"{origin}{page.ticket}"
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
    return 0
