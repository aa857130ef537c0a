import pytest

from armcuda.judge import Verdict


@pytest.fixture
def all_looks_clean(monkeypatch):
    """The judge may take a test pattern for damage, and these tests are about something else."""
    monkeypatch.setattr("armcuda.content.judge_frames", lambda *_: Verdict(False, False))
