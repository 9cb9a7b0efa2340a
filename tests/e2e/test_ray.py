"""The Ray engine, here and on hosts. Ray runs only where there is no route out."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from e2cfl.flower.app import read_app
from e2cfl.flower.environment.installation import HostFacts, plan_installations
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.survey import Survey
from e2cfl.progress import Progress
from e2cfl.runtime.common.installing.environment import make_environment
from e2cfl.system.cache import cache_folder
from tests.e2e.tutorial.packages import examples_python
from tests.examples.running import CHECKOUT, SECONDS, simulate, with_ray
from tests.flower.packages import write_package
from tests.simulation.probing import Probe, wait_until
from tests.study.lab import APP as DRIFT
from tests.study.lab import folder_of, manifest_of, outcome_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

WITNESS = CHECKOUT / "tests/examples/witness"
TWO_HOSTS = """
environment: {local: {egress: false}}
layers: [{name: cluster, services: [{name: Node, quantity: 2}]}]
"""


@pytest.fixture(scope="module")
def python():
    return examples_python()


def install_while_there_is_a_route(resolver, facts):
    """Return the environment's Python, and the settings under which its lock is found again."""
    made = make_environment(plan_installations(resolver, {"here": facts}).by_host["here"].order, print)
    return made["python"], {
        name: value for name, value in resolver.uv.variables.items() if name.startswith("UV_")
    }


@pytest.mark.isolated
def test_two_hosts_share_the_work_and_give_the_same_model(request, project):
    resolver = Resolver(read_app(DRIFT), Progress(), with_ray=True)
    # Local hosts share the cache, and so find their environment made.
    survey, variables = Survey(resolver, str(cache_folder()), {}), os.environ | {"PATH": os.defpath}
    answer = subprocess.check_output(survey.script, shell=True, env=variables, text=True, timeout=120)
    python, settings = install_while_there_is_a_route(resolver, survey.read(answer))
    request.getfixturevalue("no_route")
    project.write(layers=TWO_HOSTS).environment |= settings
    common = "simulate", DRIFT, "--clients=20", "--seed=1", "--run-config=pause=0.05", "--threads=1"

    remote = folder_of(project.run(*common, "--run-on", project.scenario, seconds=SECONDS))

    workers = manifest_of(remote)["simulation"]["workers"]
    assert len({each["host"] for each in workers if each["messages"]}) == 2
    assert len(list(remote.glob("last-client*.txt"))) == 2
    assert outcome_of(remote) == outcome_of(folder_of(project.run(*common, "--python", python)))
    project.assert_nothing_is_left()


@pytest.mark.isolated
def test_the_nodes_of_a_cluster_make_the_apps_environment(request, tmp_path, monkeypatch):
    probe = Probe(tmp_path, None).add(
        "import sys, lab\ndef act(*_): return {'lab': lab.VALUE, 'prefix': sys.prefix}"
    )
    write_package(probe.app / "lab-tools", "lab", "VALUE = 7")
    project = probe.app / "pyproject.toml"
    text = project.read_text().replace('"flwr>=1.25"', '"flwr==1.42.0", "lab"')
    project.write_text(f"{text}\n[tool.uv.sources]\nlab.path = 'lab-tools'")
    resolver = Resolver(read_app(probe.app), Progress(), with_ray=True)
    facts = HostFacts.of_controller(resolver.default_lock(System.here()).python)
    python, settings = install_while_there_is_a_route(resolver, facts)
    request.getfixturevalue("no_route")
    # The node has a cache of its own, and takes the index's files from the cache of the controller's uv.
    shutil.copytree(cache_folder() / "tools", tmp_path / "node/tools")
    settings |= {"UV_OFFLINE": "1", "E2CFL_HOST_CACHE": str(tmp_path / "node")}
    for name, value in (settings | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}).items():
        monkeypatch.setenv(name, value)
    head = f"""
        ray start --head --port 20000 --include-dashboard false --object-store-memory 400000000 >&2
        {sys.executable} -m e2cfl simulate {probe.app} --clients 2 --engine ray --address 127.0.0.1:20000
    """

    done = with_ray(Path(python), tmp_path, "sh", "-ec", head)

    assert done.returncode == 0, done.stderr
    replies = [
        json.loads(line) for line in Path(done.stdout.strip(), "replies.jsonl").read_text().splitlines()
    ]
    assert {(each["lab"], Path(each["prefix"]).parent) for each in replies} == {
        (7, tmp_path / "node/environments")
    }


def test_with_no_address_ray_keeps_to_this_machine_and_leaves_nothing(
    python, no_route, tmp_path, monkeypatch
):
    with tempfile.TemporaryDirectory() as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        done = simulate(python, WITNESS, tmp_path, 3, {}, "--engine=ray", "--workers=2")
        assert done.returncode == 0, done.stderr
        assert list(Path(scratch).iterdir()) == []
    seen = json.loads(Path(done.stdout.strip(), "seen.json").read_text())
    first, second = seen["rounds"]
    assert "its worker exited with code 7" in first.pop(0)
    assert [each["visits"] for each in first + second] == [1, 1, 1, 2, 2]
    assert {(each["home"], each["data"]) for each in second} == {(str(Path.home()), "from the app\n")}
    assert "client 2 was here" in done.stderr
    assert seen["listening"] and all("127.0.0.1" in each for each in seen["listening"])
    assert seen["reporter"] == {"statistics": "0", "auth": "token", "config": "provider: {type: local}\n"}
    assert not any(Path(f"/proc/{process}").exists() for process in seen["processes"])
    assert not (Path.home() / ".ray").exists()


@pytest.mark.parametrize(
    ("sign_of_life", "victim", "code"),
    [("*/r/session_*", "command", 130), ("*/e2cfl-simulate-*", "runtime", 1)],
    ids=["ctrl-c-while-ray-starts", "killed-once-it-runs"],
)
def test_a_run_that_is_cut_short_leaves_none_of_rays_files(
    python, no_route, tmp_path, sign_of_life, victim, code
):
    probe = Probe(tmp_path, python).add("import time\ndef act(*_): time.sleep(600)")
    with tempfile.TemporaryDirectory() as scratch:
        run = probe.start("--clients=2", "--engine=ray", TMPDIR=scratch)
        wait_until(lambda: any(Path(scratch).glob(sign_of_life)))
        if victim == "command":
            run.process.send_signal(signal.SIGINT)
        else:
            children = psutil.Process(run.process.pid).children()
            next(each for each in children if "e2cfl_runtime.simulation" in each.cmdline()).kill()
        run.finish(code)
        assert list(Path(scratch).iterdir()) == []


def test_an_address_with_no_ray_is_told_at_once(python, no_route, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for address, complaint in {closed: f"no Ray answers at {closed}", "auto": "is not HOST:PORT"}.items():
            done = simulate(python, WITNESS, tmp_path, 3, {}, "--engine=ray", f"--address={address}")
            assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
