"""GPU assignment, against a stand-in for nvidia-smi."""

import pytest

from e2cfl.backends.simulated.slots import slots_here
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.host import gpus, machine
from e2cfl.runtime.common.installing.orders import InstallOrder
from e2cfl.runtime.federation.home import Home
from e2cfl.runtime.federation.placement import check_gpu, place, variables
from e2cfl.scenario.simulation import SimulateSection


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)
    gpus._exclusive.cache_clear()

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    yield install
    gpus._exclusive.cache_clear()


@pytest.mark.parametrize("count", [1, 2, 8])
def test_each_gpu_gets_its_clients(nvidia_smi, count):
    nvidia_smi("; ".join(f"echo {index}" for index in range(count)))
    assigned = [variables(gpu, 3 * count)["CUDA_VISIBLE_DEVICES"] for gpu in place(3, None)]
    assert sorted(assigned) == [str(index) for index in range(count) for _ in range(3)]
    assert place(None, 3) == [str(index % count) for index in range(3)]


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


def test_a_host_that_was_meant_to_have_a_gpu_never_goes_without(nvidia_smi):
    with pytest.raises(RunError, match="meant to have a GPU"):
        place(None, None, needs_gpu=True)
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    with pytest.raises(RunError, match="version mismatch"):
        place(None, None, needs_gpu=True)


def test_any_other_host_warns_of_its_broken_driver(nvidia_smi, tmp_path):
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    order = InstallOrder(None, None, filters=False, is_client=True, per_gpu=None, needs_gpu=False)
    check_gpu(Home(tmp_path), order)
    assert "version mismatch; so this host computes on its CPU" in Home(tmp_path).notes.read_text()


def test_an_exclusive_gpu_takes_one_client_unless_mps_runs(nvidia_smi, monkeypatch, tmp_path):
    nvidia_smi("echo '0, GPU-0abc, Exclusive_Process'")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-0a")
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    assert place(1, None) == ["GPU-0a"]
    with pytest.raises(RunError, match="2 clients cannot share 1 GPU: "):
        place(2, None)
    (tmp_path / "control").touch()
    assert place(2, None) == ["GPU-0a"] * 2


@pytest.mark.parametrize("variables_set", [["ROCR"], ["ROCR", "CUDA"]], ids=" and ".join)
def test_amds_gpus_are_counted_among_those_that_rocm_shows(nvidia_smi, monkeypatch, tmp_path, variables_set):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/properties").write_text("simd_count 440\n")
    monkeypatch.setattr(gpus, "_AMD_DEVICES", tmp_path)
    for maker in variables_set:
        monkeypatch.setenv(f"{maker}_VISIBLE_DEVICES", "2,3")
    assert place(1, None) == ["0", "1"]


def test_a_sweep_gives_each_trial_one_of_amds_gpus_or_of_the_exclusive_ones(nvidia_smi, monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,3")
    assert [slot.gpus for slot in slots_here(SimulateSection(), runs=9)] == [["0"], ["1"]]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    nvidia_smi("echo '2, GPU-2, Exclusive_Process'; echo '3, GPU-3, Exclusive_Process'")
    gpus._exclusive.cache_clear()
    assert [slot.gpus for slot in slots_here(SimulateSection(parallel=4), runs=9)] == [["2"], ["3"]]


def test_clients_share_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "cpus", lambda: 16)
    assert [variables(None, nodes)["OMP_NUM_THREADS"] for nodes in (1, 3, 40)] == ["16", "5", "1"]
