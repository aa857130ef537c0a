"""Models that are fetched by name, from a server on this machine."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
from torch_families import Compact, assert_runs_as_module, lively

from armcuda.models.catalogue import open_model
from armcuda.models.fetching import FETCHED

NAME = "realesr-anime"


@pytest.fixture
def network():
    return lively(Compact(4))


@pytest.fixture
def served(tmp_path, monkeypatch, network):
    """The file on the server."""
    file = tmp_path / "served" / FETCHED[NAME].path
    file.parent.mkdir(parents=True)
    torch.save({"params": network.state_dict()}, file)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    monkeypatch.setitem(FETCHED, NAME, FETCHED[NAME]._replace(sha256=digest))
    return file


@pytest.fixture
def server(tmp_path, monkeypatch, served):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as running:
        monkeypatch.setenv("ARMCUDA_MIRROR", f"http://127.0.0.1:{running.server_port}/")
        monkeypatch.setenv("ARMCUDA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def go_offline(server):
    server.shutdown()
    server.server_close()


def test_a_model_is_fetched_once_with_a_progress_bar(server, network, capsys):
    assert_runs_as_module(NAME, network)
    printed = capsys.readouterr()
    assert "100%" in printed.err and not printed.out
    go_offline(server)
    assert_runs_as_module(NAME, network)


def test_offline_the_error_says_what_to_put_where(server, served, tmp_path):
    go_offline(server)
    with pytest.raises(OSError, match=f"download http://127.0.0.1:.*{served.name} you") as raised:
        open_model(NAME)
    place = tmp_path / "cache" / served.name
    assert str(raised.value).endswith(f"save it as {place}")
    served.rename(place)
    assert open_model(NAME).scale == 4


def test_a_wrong_file_is_not_kept(server, served, tmp_path):
    torch.save(Compact(4).state_dict(), served)
    with pytest.raises(ValueError, match=f"is not {NAME}, whose SHA-256"):
        open_model(NAME)
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_copy_is_fetched_again(server, served, tmp_path):
    open_model(NAME)
    (tmp_path / "cache" / served.name).write_bytes(b"damaged")
    assert open_model(NAME).scale == 4
