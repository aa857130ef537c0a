import pytest


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """Keeps the results of dropped files out of the real Downloads folder."""
    monkeypatch.setattr("armcuda.page.saving.user_downloads_path", lambda: tmp_path / "Downloads")
    return tmp_path / "Downloads"
