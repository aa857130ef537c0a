"""The page serves only its own tab, and only what was named or dropped."""

import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from page_support import Client, page_of, save_patchy

from armcuda.cli.main import main


@pytest.fixture
def client(tmp_path):
    save_patchy(tmp_path / "a.png", 20, 30)
    with page_of(tmp_path, tmp_path / "a.png") as page:
        yield Client(page)


def test_every_address_needs_the_secret(client):
    secret = client.page.path
    wrong = secret[:-2] + ("x/" if secret[-2] != "x" else "y/")
    for start in ("/", wrong, secret[:-1] + "x/", "/é/"):
        for path in ("", "main.js", "session", "save"):
            reply = client.http.get(start + path)
            assert reply.status_code == 403 and secret[1:-1] not in reply.text
    with client.send("GET", "main.js") as reply:
        assert (reply.status_code, reply.mimetype) == (200, "text/javascript")
        assert "default-src 'self'" in reply.headers["Content-Security-Policy"]


def test_the_address_that_the_browser_is_started_with_works_once(client):
    ticket = client.page.ticket
    assert client.http.get(ticket).location == client.page.path
    assert client.http.get(ticket).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:80", "Origin": "http://127.0.0.1"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers, status):
    assert client.send("GET", "session", headers=headers).status_code == status


def test_a_request_cannot_name_a_path(client, tmp_path):
    save_patchy(other := tmp_path / "other.png")
    for file in (str(other), -1, 1, True, 0.0):
        assert "no such file" in client.ask("describe", file)["error"]
        assert client.send("POST", "save", json={"file": file, "settings": {}}).status_code == 400
    for settings in ({"model": str(other)}, {"filter": f"movie={other}"}, {"format": "png/../x"}):
        assert (
            client.send("POST", "save", json={"file": 0, "settings": settings}).status_code == 400
        )
    assert "no such model" in client.ask("describe", settings={"model": str(other)})["error"]
    assert client.send("GET", "../app.py").status_code == 404
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "other.png", "private"]


def test_a_piece_must_be_small_and_inside_the_result(client):
    huge = {"size": [10**5, 10**5], "box": [0, 0, 10**5, 10**5], "reduction": 1}
    assert "a piece has up to" in client.ask("lanczos", **huge)["error"]
    assert "within" in client.ask("region", box=[100, 0, 121, 9], reduction=1)["error"]


@pytest.mark.parametrize(
    "name", ["../../up.png", "/up.png", "C:\\up.png", "..", "", "日本 & co.png"]
)
def test_a_dropped_file_stays_in_the_private_folder(client, tmp_path, name):
    added = client.drop(name, (tmp_path / "a.png").read_bytes()).json["added"]
    (kept,) = (path for path in tmp_path.rglob("*") if path.is_file() and path.name != "a.png")
    assert kept.parent.parent == tmp_path / "private" and kept.name == added["name"]
    assert client.ask("describe", added["id"])["source"] == [30, 20]


def test_a_refused_drop_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    save_patchy(tmp_path / "a.png", 200, 200)  # larger than any JSON may be
    content = (tmp_path / "a.png").read_bytes()
    monkeypatch.setattr("armcuda.page.library.DROP_LIMIT", len(content) + 100)
    with page_of(tmp_path) as page:
        client = Client(page)
        assert client.drop("a.pdf", b"%PDF-1.7").text.startswith("a.pdf: it is a PDF")
        assert client.drop("a.png", content).json["room"] == 100
        assert client.drop("b.png", content).text.startswith("b.png: dropped files may take")
    assert [path.name for path in (tmp_path / "private").glob("*/*")] == ["a.png"]


def test_view_names_what_it_cannot_open(tmp_path, capsys):
    for words, cause in [
        ([tmp_path / "none.png"], "none.png"),
        ([tmp_path], "no pictures or videos"),
        (["--models", tmp_path / "none"], "none"),
        (["--port", 70000], "port must be"),
    ]:
        assert main(["view", "--no-browser", *map(str, words)]) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_view_prints_its_address_first_and_removes_what_was_dropped(tmp_path, ending):
    save_patchy(tmp_path / "a.png", 20, 30)
    (temporary := tmp_path / "tmp").mkdir()
    words = [sys.executable, "-m", "armcuda", "view", "--no-browser"]
    options = {
        "env": os.environ | {"TMPDIR": str(temporary)},
        "preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # as under nohup
    }
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"{address}files?name=a.png", (tmp_path / "a.png").read_bytes()).close()
            (dropped,) = temporary.rglob("a.png")
            assert Path(dropped.parent.parent).stat().st_mode & 0o077 == 0
        finally:
            process.send_signal(getattr(signal, ending))
    assert not list(temporary.iterdir())
