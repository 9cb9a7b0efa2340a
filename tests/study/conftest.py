import pytest

from tests.study.lab import LEDGER, Lab


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """A lab whose app's figures can be worked out by hand."""
    monkeypatch.chdir(tmp_path)
    lab = Lab(tmp_path, LEDGER)
    yield lab
    lab.close()
