"""A build of PyTorch for CUDA 13 is refused for an old GPU, before the queue."""

import os
from contextlib import nullcontext

import pytest
import yaml

from e2cfl.api.hosts import checked_plan
from e2cfl.errors import E2cflError
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import load_scenario
from tests.flower.packages import write, write_wheel

APP = """
project = {name = "demo", version = "1", dependencies = ["flwr", "torch"]}
tool.flwr.app.components = {serverapp = "demo:server", clientapp = "demo:client"}
"""


@pytest.mark.parametrize(
    ("needs", "cuda", "entry", "is_refused"),
    [
        ({"gpus": "v100:1"}, 13, {}, True),
        ({"gpus": 1, "constraint": "teslap100"}, 13, {}, True),
        ({"options": ["--gres=gpu:gtx1080ti:1"]}, 13, {}, True),
        ({"gpus": "v100:1"}, 12, {}, False),
        ({"gpus": "a100:1", "constraint": "!v100", "options": ["--exclude=v100-1"]}, 13, {}, False),
        ({"gpus": "v100:1"}, 13, {"environment": {"CUDA_VISIBLE_DEVICES": ""}}, False),
    ],
)
def test_it_is_refused_only_if_sure_to_fail(tmp_path, monkeypatch, needs, cuda, entry, is_refused):
    wheels = tmp_path / "wheels"
    for name, value in {"NO_INDEX": "1", "CONFIG_FILE": os.devnull, "FIND_LINKS": str(wheels)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    write_wheel(wheels, "flwr", "1.42.0")
    write_wheel(wheels, "torch", "2.13.0", f"Requires-Dist: nvidia-cudnn-cu{cuda}")
    write_wheel(wheels, f"nvidia_cudnn_cu{cuda}", "9.0")
    layers = {
        "environment": {"slurm": {}},
        "layers": [{"name": "gpu", "services": [{"name": "Node"} | needs]}],
    }
    files = {
        "layers_services.yaml": layers,
        "workflow.yaml": [{"hosts": "gpu", "flower": {"clients": "gpu"}} | entry],
    }
    scenario = load_scenario(
        write(tmp_path / "scenario", {name: yaml.safe_dump(files[name]) for name in files})
    )
    app = write(tmp_path / "app", {"pyproject.toml": APP, "demo.py": "server = client = None"})

    with pytest.raises(E2cflError, match="built for CUDA 13") if is_refused else nullcontext():
        assert checked_plan(Request(place="deploy", folder=app, scenario=scenario), None, {}).parts
