from dataclasses import dataclass
from pathlib import Path

import pytest

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.scaleway import ScalewayProvider
from e2cfl.providers.testing import Rig
from e2cfl.system import parallel
from tests.fakes.scaleway import FakeScaleway


@dataclass
class Heard(Progress):
    notes: list
    warnings: list

    def note(self, text):
        self.notes.append(text)

    def warn(self, text):
        self.warnings.append(text)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The sleeps that were asked for. None is slept."""
    asked, real = [], parallel.pause

    def pause(seconds):
        if seconds:
            asked.append(seconds)
        real(0)

    monkeypatch.setattr(parallel, "pause", pause)
    return asked


@pytest.fixture
def fake(no_route):
    with FakeScaleway() as api:
        api.write_config(Path.home())
        yield api
    assert api.unrouted == []


@pytest.fixture
def make_rig(fake, tmp_path):
    def make(**settings):
        parsed = ScalewayProvider.settings_model.model_validate({"zone": "fr-par-1"} | settings)
        provider = ScalewayProvider(parsed, Context(tmp_path, tmp_path / "state", Heard([], [])))
        return Rig("scalewayinstances", provider, tmp_path)

    return make
