"""One run, through each backend."""

import numpy as np
import pytest

import e2cfl
from tests.e2e.flower.test_releases import APP, LAYERS, assert_trained
from tests.e2e.project import Project

WORKFLOW = """
- hosts: cloud
  flower: {clients: edge, clients_per_host: 3, flwr: 1.42, run_config: {rate: 0.1}, outputs: model.npy}
"""


@pytest.mark.slow
def test_they_give_the_same_model_from_the_same_inputs_and_print_nothing(tmp_path, capfd):
    scenario = Project(tmp_path).write(WORKFLOW, LAYERS).scenario
    shared = {"run_config": {"rate": 0.5}, "seed": 4, "report": False}

    runs = [
        e2cfl.simulate(APP, scenario=scenario, output=tmp_path, **shared),
        e2cfl.deploy(scenario, APP, **shared),
    ]

    for run, backend in zip(runs, ("simulated", "hosts"), strict=True):
        assert_trained(run.folder, "1.42")
        (trial,) = run.manifest.trials
        assert (trial.backend, trial.overrides, trial.seed) == (backend, {"run_config.rate": 0.5}, 4)
    simulated, deployed = (np.load(run.folder / "model.npy").tobytes() for run in runs)
    assert simulated == deployed
    simulated, deployed = ([(each.path, each.sha256) for each in run.manifest.inputs] for run in runs)
    assert simulated == deployed
    assert runs[1].manifest.phases[-1].name == "destroy" and capfd.readouterr() == ("", "")
