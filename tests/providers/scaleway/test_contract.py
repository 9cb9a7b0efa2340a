import pytest

from e2cfl.providers.testing import ProviderContract


class TestStandalone(ProviderContract):
    @pytest.fixture
    def rig(self, make_rig):
        return make_rig(ipv6=True)


class TestPrivateNetwork(ProviderContract):
    @pytest.fixture
    def rig(self, make_rig):
        return make_rig(architecture="private_network")
