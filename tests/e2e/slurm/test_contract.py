import pytest

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.slurm.provider import SlurmProvider, SlurmSettings
from e2cfl.providers.testing import ProviderContract, Rig

pytestmark = pytest.mark.slow


class TestSlurm(ProviderContract):
    @pytest.fixture
    def rig(self, cluster, tmp_path):
        context = Context(tmp_path, tmp_path / "state", Progress())
        return Rig("slurm", SlurmProvider(SlurmSettings(**cluster.block), context), tmp_path)
