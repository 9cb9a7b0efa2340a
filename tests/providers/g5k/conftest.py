import socket
from pathlib import Path

import pytest

from e2cfl.system import parallel
from tests.fakes.g5k import FakeG5k
from tests.providers.g5k.bench import Bench


@pytest.fixture
def pauses(monkeypatch):
    """Time passes at once. The list has each pause that was asked for."""
    asked = []
    monkeypatch.setattr(parallel, "pause", lambda seconds: seconds and asked.append(seconds))
    return asked


@pytest.fixture
def fake(no_route, pauses, monkeypatch):
    monkeypatch.setattr(socket, "getfqdn", lambda name="": "laptop.example")
    with FakeG5k() as fake:
        fake.write_config(Path.home())
        yield fake
    assert fake.unrouted == []


@pytest.fixture
def bench(fake, tmp_path):
    return Bench(fake, tmp_path)
