"""A page on a small folder, and a client that speaks to it as the browser does."""

import json
import threading
from contextlib import closing, contextmanager

import numpy as np
from PIL import Image
from support import patchy_image
from werkzeug.serving import make_server

from armcuda.page.app import HOST, Page
from armcuda.page.library import Library


def save_patchy(path, height=70, width=100, seed=0, channels=3, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = patchy_image(height, width, channels=channels, seed=seed)
    Image.fromarray(pixels).save(path, **options)
    return pixels


@contextmanager
def page_of(folder, *named, models=None):
    (folder / "private").mkdir()
    with closing(Page(Library(named, models, folder / "private"))) as page:
        yield page


@contextmanager
def served(page):
    """Yields the page's address on a loopback port of its own."""
    server = make_server(HOST, 0, page.app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.02])
    thread.start()
    try:
        yield f"http://{HOST}:{server.port}{page.path}"
    finally:
        server.shutdown()
        thread.join()


class Client:
    def __init__(self, page):
        self.page, self.http = page, page.app.test_client()

    def send(self, method, path, **options):
        return self.http.open(self.page.path + path, method=method, **options)

    def ask(self, question, file=0, **request):
        """The object that follows the lines of progress, or the pixels that follow that."""
        rest, reply = self.send("POST", question, json={"file": file, **request}).data, 0
        while not isinstance(reply, dict):
            line, _, rest = rest.partition(b"\n")
            reply = json.loads(line)
        if "pixels" not in reply:
            return reply
        return np.frombuffer(rest, np.uint8).reshape(*reply["pixels"][::-1], 4)

    def drop(self, name, content):
        return self.send("POST", "files", query_string={"name": name}, data=content)

    def command(self, file, **settings):
        return self.send("POST", "command", json={"file": file, "settings": settings}).json

    def save(self, file, **settings):
        self.send("POST", "save", json={"file": file, "settings": settings})
        return self.lines_when_done()

    def lines_when_done(self):
        while (status := self.send("GET", "save").json)["isRunning"]:
            threading.Event().wait(0.005)
        return [line["text"] for line in status["lines"]]
