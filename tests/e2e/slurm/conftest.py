import pytest

from tests.e2e.slurm.cluster import Cluster


@pytest.fixture(scope="session")
def _running_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(_running_cluster):
    yield _running_cluster
    _running_cluster.reset()


@pytest.fixture
def own_cluster(tmp_path_factory):
    """For a test that leaves it unfit for another."""
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def _running_awkward_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("awkward"), "--awkward")
    yield cluster
    cluster.close()


@pytest.fixture
def awkward(_running_awkward_cluster):
    yield _running_awkward_cluster
    _running_awkward_cluster.reset()
