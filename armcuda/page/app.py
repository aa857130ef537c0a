"""The page's addresses, and the guards before them."""

from __future__ import annotations

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from armcuda.files import formats
from armcuda.page.library import DROP_LIMIT, Library
from armcuda.page.previews import Previews
from armcuda.page.saving import Lines, Order
from armcuda.page.streaming import Job, stream

HOST = "127.0.0.1"
LARGEST_JSON = 2**16  # bytes
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
QUESTIONS = ("describe", "region", "lanczos", "thumbnail", "plan", "estimate")


class Page:
    """Serves a library at `path`, which is secret. `close` stops its work."""

    def __init__(self, library: Library) -> None:
        self._library, self._previews = library, Previews(library)
        self.path = f"/{secrets.token_urlsafe(16)}/"
        # Other users can read a browser's command line, so it gets an address that works once.
        self.ticket: str | None = f"/{secrets.token_urlsafe(16)}/"
        self._pool, self._ending = ThreadPoolExecutor(32, "armcuda-page"), threading.Event()
        self._save: Job[None] | None = None
        self._lines, self._starting = Lines(library.public), threading.Lock()

        routes = Blueprint("page", __name__, static_folder="static", static_url_path="")
        routes.get("/", endpoint="index")(partial(routes.send_static_file, "index.html"))
        routes.post(f"/<any{QUESTIONS}:question>")(self._answer)
        routes.get("/session")(self._session)
        routes.get("/is-media")(self._is_media)
        routes.get("/models/<key>")(self._model)
        routes.post("/files")(self._drop)
        routes.post("/command")(self._command)
        routes.route("/save", methods=["GET", "POST", "DELETE"])(self._saving)
        self.app = Flask(__name__, static_folder=None)
        self.app.config.update(MAX_CONTENT_LENGTH=LARGEST_JSON)
        self.app.register_blueprint(routes, url_prefix=self.path)
        self.app.before_request(self._guard)
        self.app.after_request(self._with_headers)
        for kind in (HTTPException, ValueError, TypeError, LookupError, OSError):
            self.app.register_error_handler(kind, self._refusal)

    def close(self) -> None:
        self._ending.set()
        self._pool.shutdown(cancel_futures=True)

    def _guard(self) -> ResponseReturnValue | None:
        """Any port will do in the host's name, as an SSH tunnel may have another."""
        is_local = request.host.partition(":")[0] in (HOST, "localhost")
        if not is_local or request.origin not in (None, f"http://{request.host}"):
            abort(403, "only the page itself may ask, on this computer")
        start = request.path[: len(self.path)].encode()
        if self.ticket and secrets.compare_digest(start, self.ticket.encode()):
            self.ticket = None
            return redirect(self.path)
        if not secrets.compare_digest(start, self.path.encode()):
            abort(403, "open the whole address that `armcuda view` printed")
        return None

    def _with_headers(self, response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.path.endswith(".js") and response.status_code == 200:
            response.mimetype = "text/javascript"  # Windows' registry may say otherwise
        return response

    def _explain(self, error: Exception) -> str:
        return self._library.public(str(error) or type(error).__name__)

    def _refusal(self, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        return Response(self._explain(error), 400, mimetype="text/plain")

    def _session(self) -> dict[str, Any]:
        library = self._library
        return {
            "files": [library.listed(index) for index in range(len(library.entries))],
            "problems": library.problems,
            "models": library.listed_models(),
            "formats": {"picture": [*formats.PICTURE_SUFFIXES], "film": [*formats.VIDEO_SUFFIXES]},
            "limit": f"{DROP_LIMIT / 1e9:g} GB",
            "room": library.room,
            "full": library.why_full,
        }

    def _answer(self, question: str) -> Response:
        work = partial(getattr(self._previews, question), request.get_json())
        lines = stream(partial(Job, work, self._pool, self._ending), self._explain)
        return Response(lines, mimetype="application/octet-stream")

    def _model(self, key: str) -> dict[str, str]:
        return {"suits": self._library.describe_model(key)}

    def _is_media(self) -> dict[str, bool]:
        return {"isMedia": formats.is_media_name(Path(request.args["name"]))}

    def _drop(self) -> dict[str, Any]:
        if request.content_length is None:
            abort(411)
        request.max_content_length = request.content_length  # which the library checks
        index = self._library.drop(request.args["name"], request.stream, request.content_length)
        return {"added": self._library.listed(index), "room": self._library.room}

    def _order(self) -> Order:
        asked = request.get_json()
        return Order(self._library, asked["file"], self._library.words(dict(asked["settings"])))

    def _command(self) -> dict[str, Any]:
        order = self._order()
        return {"command": order.command, "where": order.where}

    def _saving(self) -> dict[str, Any]:
        """POST starts a save, and DELETE cancels it. Each gives the lines beyond those `seen`."""
        with self._starting:
            if request.method == "POST":
                if self._save and not self._save.future.done():
                    abort(409, "another save is running: wait for it, or cancel it")
                order, self._lines = self._order(), Lines(self._library.public)
                self._save = Job(partial(order.run, self._lines), self._pool, self._ending)
            if request.method == "DELETE" and self._save:
                self._save.stopped = True
            return {
                "isRunning": bool(self._save and not self._save.future.done()),
                "share": self._save.share if self._save else 0,
                "lines": self._lines.lines[request.args.get("seen", 0, int) :],
            }
