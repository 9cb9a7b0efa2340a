import shutil

import pytest

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.local.provider import LocalProvider, LocalSettings
from e2cfl.providers.testing import MemoryJournal, ProviderContract, Rig


class TestLocal(ProviderContract):
    @pytest.fixture
    def rig(self, tmp_path):
        context = Context(tmp_path, tmp_path / "state", Progress())
        return Rig("local", LocalProvider(LocalSettings(egress=False), context), tmp_path)

    def test_a_testbed_is_listed_from_its_own_state_folder_alone_even_a_deleted_one(self, rig, tmp_path):
        request, journal = rig.request(1), MemoryJournal()
        rig.provider.create(request, journal)
        other = LocalProvider(LocalSettings(), Context(tmp_path, tmp_path / "other state", Progress()))
        try:
            assert other.discover() == []
            shutil.rmtree(tmp_path / "state")
            assert [each.kind for each in rig.provider.discover()] == ["testbed"]
        finally:
            rig.release(journal.resources())
