import pytest

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.static import StaticProvider, StaticSettings
from e2cfl.providers.testing import ProviderContract, Rig


class TestStatic(ProviderContract):
    @pytest.fixture
    def rig(self, tmp_path):
        settings = StaticSettings(hosts=["one.example", "me@two.example:2222"])
        return Rig(
            "static", StaticProvider(settings, Context(tmp_path, tmp_path / "state", Progress())), tmp_path
        )
