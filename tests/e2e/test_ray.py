"""The Ray engine, and scenarios/ray_simulation. Ray runs only where there is no route out."""

import json
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

from e2cfl.cache import cache_folder
from e2cfl.flower.app import read_app
from e2cfl.flower.environment.installation import HostFacts, plan_installations
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.survey import Survey
from e2cfl.progress import Progress
from e2cfl.runtime.common.environment import make_environment
from tests.e2e.tutorial.packages import examples_python
from tests.examples.running import ARTIFACTS, CHECKOUT, SECONDS, rounds, simulate, with_ray
from tests.flower.packages import write_package
from tests.simulation.probing import Probe, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SCENARIO = CHECKOUT / "scenarios/ray_simulation"
WITNESS = CHECKOUT / "tests/examples/witness"
HEAD, WORKER, OUTSIDER = "cluster.head.1.1", "cluster.worker.2.1", "outside.stranger.1.1"
KNOCK = """python3 - {address} {ports} <<'END'
import concurrent.futures, socket, sys
def opens(port):
    with socket.socket() as probe:
        probe.settimeout(4)
        return probe.connect_ex((sys.argv[1], int(port))) == 0 and port
print(*filter(None, concurrent.futures.ThreadPoolExecutor(99).map(opens, sys.argv[2:])))
END"""


@pytest.fixture(scope="module")
def python():
    return examples_python()


def install_while_there_is_a_route(resolver, facts):
    """Return the environment's Python, and the settings under which its lock is found again."""
    made = make_environment(plan_installations(resolver, {"here": facts}).by_host["here"].order, print)
    return made["python"], {
        name: value for name, value in resolver.uv.variables.items() if name.startswith("UV_")
    }


@pytest.fixture
def index_settings():
    """Local hosts share the cache, and so find their environment made."""
    resolver = runpy.run_path(str(SCENARIO / "needs.py"))["resolver_for"](ARTIFACTS / "softmax")
    survey, variables = Survey(resolver, str(cache_folder()), {}), os.environ | {"PATH": os.defpath}
    facts = survey.read(
        subprocess.check_output(survey.script, shell=True, env=variables, text=True, timeout=120)
    )
    return install_while_there_is_a_route(resolver, facts)[1]


@pytest.fixture
def cluster(python, index_settings, no_route, project):
    """The scenario with one more host."""
    layers = yaml.safe_load((SCENARIO / "layers_services.yaml").read_text())
    layers["environment"]["local"] = {"egress": False}
    layers["layers"].append({"name": "outside", "services": [{"name": "Stranger"}]})
    shutil.copytree(SCENARIO, project.scenario, ignore=shutil.ignore_patterns("2*", ".e2c_env"))
    project.write((SCENARIO / "workflow.yaml").read_text(), yaml.safe_dump(layers))
    shutil.copytree(ARTIFACTS / "softmax", project.artifacts, dirs_exist_ok=True)
    project.environment |= index_settings
    return project


def test_two_hosts_share_the_work_give_the_same_model_and_shut_out_a_stranger(cluster, python, tmp_path):
    cluster.run("layers-services")
    for phase in ("prepare", "launch"):
        cluster.run("workflow", phase, seconds=SECONDS)

    for host, peer in ((HEAD, WORKER), (WORKER, HEAD)):
        address = cluster.on(host, "hostname -I").split()[0]
        listening = [line.split()[3].rpartition(":") for line in cluster.on(host, "ss -Htln").splitlines()]
        ports = {port for where, _, port in listening if "127.0.0.1" not in where}
        knock = KNOCK.format(address=address, ports=" ".join(ports))
        assert {"22", "20001", "20002"} <= set(cluster.on(peer, knock).split())
        assert cluster.on(OUTSIDER, knock).split() == ["22"]
    reporter = cluster.on(HEAD, "tr '\\0' '\\n' </proc/$(pgrep -f '[d]ashboard/dashboard.py')/environ")
    variables = dict(line.split("=", 1) for line in reporter.splitlines() if "=" in line)
    assert (variables["RAY_USAGE_STATS_ENABLED"], variables["RAY_AUTH_MODE"]) == ("0", "token")
    assert "//" not in variables["RAY_USAGE_STATS_REPORT_URL"]
    assert "type: local" in cluster.on(HEAD, f"cat {variables['HOME']}/ray_bootstrap_config.yaml")
    token = cluster.on(HEAD, "cat /opt/e2cfl-ray/token").strip()
    assert "e2cfl-simulate" not in cluster.on("cluster", "ls /tmp")

    cluster.run("workflow", "finalize", seconds=SECONDS)
    assert "ray" not in cluster.on("cluster", "ps -e -o stat,args | grep -v ^Z; nft list tables")
    assert len(token) == 64
    assert not any(
        token.encode() in file.read_bytes() for file in cluster.results.rglob("*") if file.is_file()
    )
    (remote,) = cluster.results.glob("simulation/2*")
    workers = json.loads((remote / "manifest.json").read_text())["simulation"]["workers"]
    assert len({each["host"] for each in workers if each["messages"]}) == 2
    assert [each["train"]["answered"] for each in rounds(remote)] == [100] * 10

    done = simulate(python, ARTIFACTS / "softmax", tmp_path / "here", 100, {"dataset": "mnist"}, "--seed=1")
    assert done.returncode == 0, done.stderr
    ours, theirs = (np.load(Path(folder, "final_model.npz")) for folder in (done.stdout.strip(), remote))
    assert np.abs(ours["weights"]).max() > 0.01
    np.testing.assert_allclose(theirs["weights"], ours["weights"], atol=1e-6)
    cluster.assert_destroy_leaves_nothing()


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
            psutil.Process(run.process.pid).children()[0].kill()
        run.finish(code)
        assert list(Path(scratch).iterdir()) == []


def test_an_address_with_no_ray_is_told_at_once(python, no_route, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for address, complaint in {closed: f"no Ray answers at {closed}", "auto": "is not HOST:PORT"}.items():
            done = simulate(python, WITNESS, tmp_path, 3, {}, "--engine=ray", f"--address={address}")
            assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
