"""GPU assignment, against a stand-in for nvidia-smi."""

import pytest

from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.host import machine
from e2cfl.runtime.federation.placement import place, variables


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize("gpus", [1, 2, 8])
def test_each_gpu_gets_its_clients(nvidia_smi, gpus):
    nvidia_smi("; ".join(f"echo {index}" for index in range(gpus)))
    assigned = [variables(gpu, 3 * gpus)["CUDA_VISIBLE_DEVICES"] for gpu in place(3, None)]
    assert sorted(assigned) == [str(index) for index in range(gpus) for _ in range(3)]
    assert place(None, 3) == [str(index % gpus) for index in range(3)]


def test_a_host_with_no_gpu_counts_as_one(nvidia_smi):
    assert [place(4, None), place(4, 2), place(None, None)] == [[None] * 4, [None] * 2, [None]]
    assert "CUDA_VISIBLE_DEVICES" not in variables(None, 1)


def test_gpus_that_the_user_hid_stay_hidden(nvidia_smi, monkeypatch):
    nvidia_smi("echo 0; echo 1; echo 2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert place(2, None) == ["2", "2"]


def test_a_broken_driver_is_not_taken_for_no_gpu(nvidia_smi):
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    with pytest.raises(RunError, match="version mismatch"):
        place(1, None)


def test_an_nvidia_smi_that_finds_no_device_means_no_gpu(nvidia_smi):
    nvidia_smi("echo 'No devices were found'; exit 6")
    assert place(2, None) == [None, None]


def test_clients_share_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "cpus", lambda: 16)
    assert [variables(None, nodes)["OMP_NUM_THREADS"] for nodes in (1, 3, 40)] == ["16", "5", "1"]
