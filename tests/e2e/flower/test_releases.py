"""One app gives the same model and counts on each release of Flower, simulated and deployed.

CI runs the oldest and the newest. `make test-releases` runs those between, and E2CFL_RELEASES names any.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from e2cfl.flower.releases import TESTED
from e2cfl.flower.runtime_files import RUNTIME
from e2cfl.system.cache import cache_folder
from tests.rounds import without_spread

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

APP = Path(__file__).with_name("any_release")
SIMULATED = os.environ.get("E2CFL_RELEASES", "1.13 1.42").split()
DEPLOYED = dict.fromkeys(max(each, "1.25") for each in SIMULATED)
SLOWER = "its rounds will be slower"
LAYERS = """
layers:
  - {name: cloud, services: [{name: Server}]}
  - {name: edge, services: [{name: Client}]}
"""
ENTRY = """
- hosts: cloud
  flower: {{clients: edge, clients_per_host: 3, flwr: {}, run_config: {{rate: 0.5}}, outputs: model.npy}}
"""
# Sites 0 and 1 pull towards 0.5 and 1.5, with 3 and 5 examples.
TARGET = 9 / 8
# The model has 160 bytes, a status 15 and a number 8. Each reply has a status and two numbers.
DOWN, UP = 6 * 160, 2 * 160 + 5 * (15 + 2 * 8)


def assert_trained(folder, release):
    rounds = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    train = {"asked": 3, "answered": 2, "failed": 1, "bytes_down": DOWN // 2, "bytes_up": 2 * (160 + 31)}
    train |= {"metrics": {"site": 5 / 8}, "mean_of_clients": ["site"]}
    evaluate = {"asked": 3, "answered": 3, "failed": 0, "bytes_down": DOWN // 2, "bytes_up": 3 * 31}
    assert [
        (
            each["round"],
            *map(without_spread, (each["train"], each["evaluate"])),
            each["bytes_down"],
            each["bytes_up"],
        )
        for each in rounds
    ] == [
        (number, train, evaluate | {"metrics": {"loss": share * TARGET}}, DOWN, UP)
        for number, share in ((1, 0.5), (2, 0.75))
    ]
    assert "OSError: this site is closed" in rounds[0]["errors"][0]
    assert np.load(folder / "model.npy").tolist() == [0.75 * TARGET] * 4
    assert f'name = "flwr"\nversion = "{release}.' in (folder / "flower/pylock.toml").read_text()


def simulate(project, release):
    done = project.run("simulate", APP, "--clients=3", f"--flwr={release}", "--run-config=rate=0.5")
    assert (SLOWER in done.stderr) == (release not in TESTED or "PYTHONPATH" in project.environment)
    return Path(done.stdout.strip())


@pytest.mark.parametrize("release", SIMULATED)
def test_simulated(project, release):
    assert_trained(simulate(project, release), release)


@pytest.mark.parametrize("release", DEPLOYED)
def test_deployed(project, release):
    project.write(ENTRY.format(release), LAYERS)
    screen = project.run("deploy", "scenario", APP, "--destroy", seconds=800).stderr
    assert_trained(project.results, release)
    assert screen.count("this site is closed") == 1 and "INFO" not in screen
    assert (SLOWER in screen) == (release not in TESTED)
    assert "shortcut" not in "".join(log.read_text() for log in project.results.glob("flower/*.log"))


def test_without_the_speed_ups_the_newest_release_gives_the_same(project, tmp_path):
    shutil.copytree(RUNTIME.parent, tmp_path / "copy/e2cfl", ignore=shutil.ignore_patterns("speedups"))
    project.environment["PYTHONPATH"] = str(tmp_path / "copy")
    folder = simulate(project, "1.42")
    assert_trained(folder, "1.42")

    probe = Path(__file__).parents[2] / "simulation/app"
    done = project.run("simulate", probe, "--clients=3", "--flwr=1.42", "--run-config=rounds=1")
    assert "train 3/3" in done.stderr
    (link,) = [each for each in cache_folder().glob("runtime-*/*") if tmp_path in each.readlink().parents]
    shutil.rmtree(link.parent)
