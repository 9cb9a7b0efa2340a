"""Against a fake nvidia-smi. A client "takes" GPU memory by making a file that names its GPU and process."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.e2e.tutorial.packages import examples_python
from tests.simulation.probing import Probe

pytestmark = pytest.mark.slow

NVIDIA_SMI = """\
#!{python}
import os, sys
from pathlib import Path
assert sys.argv[2:] == ["--format=csv,noheader,nounits"]
name, capability = os.environ.get("GPU_MODEL", "L4 8.9").split()
for index, size in enumerate([8000, 4000, 8000]):
    values = {{
        "index": index,
        "uuid": f"GPU-{{index}}abc",
        "name": name,
        "compute_cap": capability,
        "driver_version": "570.86",
        "memory.free": size - 1000 * len(list(Path({folder!r}).glob(f"taken-{{index}}-*"))),
        "compute_mode": "Exclusive_Process" if str(index) in os.environ.get("EXCLUSIVE", "") else "Default",
    }}
    print(*(values[field] for field in sys.argv[1].partition("=")[2].split(",")), sep=", ")
"""
TAKING = """
import time

def take():
    gpu, folder = os.environ["CUDA_VISIBLE_DEVICES"], Path(os.environ["GPU_FOLDER"])
    (folder / f"taken-{gpu}-{os.getpid()}").touch()
    holders = [file.name.rpartition("-")[2] for file in folder.glob(f"taken-{gpu}-*")]
    return sum(Path("/proc", holder).exists() for holder in holders)

def act(*_):
    take()
    names = ["CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_PREALLOCATE"]
    return {"variables": [os.environ.get(name, "") for name in names]}

def wait_for_workers(count):
    while len(list(Path(os.environ["GPU_FOLDER"]).glob("taken-*"))) < count:
        time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def nvidia_smi(tmp_path, monkeypatch, _own_machine):
    (folder := tmp_path / "gpus").mkdir()
    program = folder / "nvidia-smi"
    program.write_text(NVIDIA_SMI.format(python=sys.executable, folder=str(folder)))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("GPU_FOLDER", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return program


@pytest.fixture
def rays_python():
    """A fixture, so that it is installed before the test loses its route."""
    return examples_python()


def workers_by_gpu(run):
    return Counter(each["gpu"] for each in run.manifest["simulation"]["workers"])


def together(count):
    """Each client waits until so many workers have had one."""
    return f"\nfirst = act\ndef act(*rest): notes = first(*rest); wait_for_workers({count}); return notes"


def test_each_worker_sees_one_gpu(probe):
    run = probe.add(TAKING + together(4)).run("--clients=8", "--gpus=0,2", "--workers-per-gpu=2")

    assert workers_by_gpu(run) == {"0": 2, "2": 2}
    seen = {each["pid"]: tuple(each["variables"]) for each in run.replies}
    assert Counter(seen.values()) == {("0", "true", "false"): 2, ("2", "true", "false"): 2}


def test_auto_goes_by_each_gpus_memory(probe):
    run = probe.add(TAKING + together(2)).run("--clients=40", CUDA_VISIBLE_DEVICES="0,1")

    assert workers_by_gpu(run) == {"0": 6, "1": 3}
    assert "has room for 6 workers" in run.told


SERVERS_GPUS = """
def drive(grid, run):
    Path("servers-gpus").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    note(grid.send_and_receive(map(request, grid.get_node_ids())))
"""


def test_an_exclusive_gpu_has_one_worker_and_the_server_app_only_a_spare_one(probe):
    probe.add(TAKING + SERVERS_GPUS)
    run = probe.run("--clients=12", "--gpus=0,1", EXCLUSIVE="0 1")
    assert workers_by_gpu(run) == {"0": 1, "1": 1} and (run.folder / "servers-gpus").read_text() == ""
    assert "the ServerApp has none" in run.told and "L4 (driver 570.86)" in json.dumps(run.manifest)

    run = probe.run("--clients=2", "--gpus=0,1", "--workers=1", EXCLUSIVE="0 1")
    assert (run.folder / "servers-gpus").read_text() == "1" and "has none" not in run.told
    refusal = probe.run("--clients=4", "--gpus=0", "--workers=2", code=1, EXCLUSIVE="0 1").told
    assert "2 workers cannot share 1 GPU: " in refusal
    assert workers_by_gpu(probe.run("--clients=4", "--gpus=2", "--workers=2", EXCLUSIVE="0 1")) == {"2": 2}


def test_amds_gpus_are_used_and_checked(tmp_path, probe, nvidia_smi):
    nvidia_smi.unlink()
    run = probe.add(TAKING).run("--clients=4", "--workers=2", ROCR_VISIBLE_DEVICES="2,3")
    # HIP counts from 0 those that ROCm's variable leaves.
    assert workers_by_gpu(run) == {"0": 1, "1": 1}

    with_torch = Probe(tmp_path / "torch", examples_python()).add("def unused():\n    import torch")
    assert "a build for ROCm" in with_torch.run("--clients=1", code=1, ROCR_VISIBLE_DEVICES="2").told


def test_ray_can_read_which_of_amds_gpus_are_ours(nvidia_smi, rays_python, no_route):
    nvidia_smi.unlink()
    program = """if True:
        from e2cfl.runtime.common.host import gpus
        from ray._private.accelerators import AMDGPUAcceleratorManager as amd
        gpus.name_for_ray()
        print(amd.get_current_process_visible_accelerator_ids())
    """
    variables = os.environ | {"ROCR_VISIBLE_DEVICES": "2,3", "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([rays_python, "-c", program], env=variables, text=True, timeout=120)
    assert printed == "['0', '1']\n"


def test_out_of_memory_is_tried_again_with_fewer_workers(probe):
    probe.add(TAKING).add("""
        def act(*_):
            take()
            wait_for_workers(3)
            if take() > 2:
                raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
    """)
    run = probe.run("--clients=9", "--gpus=1", "--workers-per-gpu=3")

    assert len(run.replies) == 18 and not run.errors
    assert "ran out of memory on GPU 1 of" in run.told and "trying again with 2 workers" in run.told


def test_a_client_that_never_fits_fails_and_the_workers_come_back(probe):
    probe.add("""
        def act(partition, number, context, model):
            if (partition, number) == (2, 1):
                raise MemoryError

        def drive(grid, run):
            note(grid.send_and_receive(map(request, grid.get_node_ids())))
            assert grid.concurrency == 3
    """)
    run = probe.run("--clients=6", "--gpus=none", "--workers=3")

    assert list(run.errors) == [(1, 2)] and "it does not fit" in run.told
    assert workers_by_gpu(run) == {None: 3}


@pytest.mark.parametrize(
    ("error", "errors"),
    [
        ("CUDA error: device-side assert triggered", [(1, 1), (2, 1)]),
        ("CUDA_ERROR_ILLEGAL_ADDRESS", [(1, 1), (2, 1)]),
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", []),
        ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", []),
    ],
)
def test_a_worker_whose_cuda_is_broken_is_replaced(probe, error, errors):
    """A library that could not start was short of memory, so its client is tried again."""
    probe.add(f"""
        broken = []

        def act(partition, number, context, model):
            if partition == 1 and ({bool(errors)} or not Path("tried").exists()):
                broken.append(Path("tried").touch())
            if broken:
                raise ValueError("training failed") from RuntimeError({error!r})
    """)

    assert list(probe.run("--clients=6", "--gpus=none", "--workers=1").errors) == errors


def test_a_framework_that_cannot_use_the_gpu_fails_the_run(tmp_path):
    probe = Probe(tmp_path, examples_python()).add("def unused():\n    import os, torch")

    told = probe.run("--clients=1", code=1).told
    assert "torch cannot use GPU 0" in told and "570.86" in told and "--gpus none" in told
    told = probe.run("--clients=1", code=1, GPU_MODEL="V100 7.0").told
    assert "V100 is too old" in told and "cu126" in told and "570.86" not in told
    assert not probe.run("--clients=1", "--gpus=none").errors


def test_gpus_that_cannot_be_had(probe, nvidia_smi):
    assert "no GPU 5; nvidia-smi lists 0, 1, 2" in probe.run("--clients=1", "--gpus=5", code=1).told
    run = probe.run("--clients=1", "--workers-per-gpu=2", code=1, CUDA_VISIBLE_DEVICES="")
    assert "there is no GPU here" in run.told

    nvidia_smi.write_text("#!/bin/sh\necho No devices were found; exit 6")
    assert set(workers_by_gpu(probe.run("--clients=1"))) == {None}

    nvidia_smi.write_text("#!/bin/sh\necho version mismatch; exit 18")
    assert "nvidia-smi failed: version mismatch" in probe.run("--clients=1", code=1).told
