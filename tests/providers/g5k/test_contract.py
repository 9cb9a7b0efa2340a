import pytest

from e2cfl.providers.testing import ProviderContract, Rig
from tests.providers.g5k.bench import DEPLOY


class TestG5k(ProviderContract):
    @pytest.fixture(params=[DEPLOY, {}], ids=["deploy", "ordinary"])
    def rig(self, request, bench):
        return Rig("g5k", bench.provider(**request.param), bench.folder)
