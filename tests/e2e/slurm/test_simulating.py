"""`simulate --run-on` and a sweep's `run_on`, in a Slurm job."""

import json

import pytest
import yaml

from tests.e2e.flower.federation import until_round_two
from tests.e2e.project import eventually
from tests.e2e.slurm.cluster import COLLEAGUE, GATE, OUR_PORTS, beyond_ci, write_federation
from tests.e2e.tutorial.packages import examples_python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), beyond_ci]

# Asks each port what Ray's servers tell anyone who has the token, and prints how it answers.
ASK_WITH_NO_TOKEN = """
import grpc, sys, urllib.error, urllib.request
METHODS = ["NodeInfoGcsService/GetAllNodeInfo", "NodeManagerService/GetNodeStats",
           "ObjectManagerService/FreeObjects", "CoreWorkerService/GetCoreWorkerStats"]
for address in sys.argv[1:]:
    answers = set()
    for method in METHODS:
        try:
            grpc.insecure_channel(address).unary_unary(f"/ray.rpc.{method}")(b"", timeout=3)
            answers.add("OPEN")
        except grpc.RpcError as error:
            answers.add(error.code().name)
    try:
        urllib.request.urlopen(f"http://{address}/get_runtime_envs_info", b"", timeout=3)
        answers.add("OPEN")
    except urllib.error.HTTPError as error:
        answers.add(f"HTTP-{error.code}")
    except Exception:
        pass
    print(address, *sorted(answers))
"""


def rounds_in(results):
    return [json.loads(line)["round"] for line in (results / "metrics.jsonl").read_text().splitlines()]


def hosts_of(results):
    return {
        each["host"] for each in json.loads((results / "manifest.json").read_text())["simulation"]["workers"]
    }


@pytest.fixture
def project(cluster, project):
    write_federation(project, cluster.layers(hosts_per_node=1))
    (project.scenario / "workflow.yaml").unlink()
    return project


def test_ray_uses_both_nodes_keeps_others_out_and_resumes_after_a_scancel(cluster, project):
    options = [
        "--clients",
        4,
        "--run-config",
        f'clients=4 rounds=3 gate="{GATE}"',
        "--python",
        examples_python(),
    ]
    simulate = until_round_two(project.start("simulate", "--run-on", "scenario", *options))
    (first,) = project.folder.glob("2*")
    eventually((first / "flower/checkpoint.zip").exists)

    # Those of python3 are the hosts' sshds.
    addresses = [
        f"{node}:{port}"
        for node, host in (("node1", "cloud"), ("node2", "edge"))
        for port in project.on(host, OUR_PORTS.replace('"srun"', '"(srun|python3)"')).split()
    ]
    ask = f"{examples_python()} - {' '.join(addresses)} <<'END'\n{ASK_WITH_NO_TOKEN}\nEND"
    answers = cluster.run(ask, COLLEAGUE).splitlines()
    assert len(answers) >= 8
    assert [each for each in answers if "OPEN" in each or not ("UNAUTH" in each or "HTTP-401" in each)] == []

    cluster.run("scancel -u researcher")
    errors = project.finish(simulate, code=1).stderr
    assert "was cancelled from outside e2cfl" in errors and f"simulate --resume {first.name}" in errors
    assert rounds_in(first) == [1] and hosts_of(first) == {"node1", "node2"}
    assert (first / "seen/1.json").exists()
    cluster.assert_nothing_is_left()

    cluster.run(f"touch {GATE}")
    assert "Round 1 took" not in project.run("simulate", "--resume", first).stderr
    second = max(project.folder.glob("2*"))
    assert rounds_in(second) == [1, 2, 3] and hosts_of(second) == {"node1", "node2"}
    assert len(json.loads((second / "seen/3.json").read_text())) == 4
    project.assert_nothing_is_left()
    cluster.assert_nothing_is_left()


def test_a_sweeps_trials_run_side_by_side_and_go_on_after_the_time_limit(cluster, project):
    limit = {"walltime": "0:01", "finalize_margin": "0:00:20"}
    (project.scenario / "layers_services.yaml").write_text(
        cluster.layers(hosts_per_node=1, environment=limit)
    )
    study = {
        "app": "artifacts",
        "clients": 2,
        "fixed": {"run_config": {"gate": GATE, "clients": 2, "rounds": 3}},
        "vary": {"run_config.note": ["a", "b", "c"]},
        "simulate": {"run_on": "scenario"},
    }
    (project.folder / "study.yaml").write_text(yaml.safe_dump(study))
    errors = project.run("sweep", "study.yaml", code=1).stderr
    assert "3 trials, 2 at a time" in errors and "the time limit on slurm is at" in errors
    stopped = [file.parent for file in project.folder.glob("study-results/**/manifest.json")]
    assert [rounds_in(each) for each in stopped] == [[1], [1]]
    assert set.union(*map(hosts_of, stopped)) == {"node1", "node2"}
    cluster.assert_nothing_is_left()

    cluster.run(f"touch {GATE}")
    assert "Trials: 3 succeeded" in project.run("sweep", "study.yaml").stderr
    manifests = [
        json.loads(file.read_text()) for file in project.folder.glob("study-results/**/manifest.json")
    ]
    assert sum(bool(each["trials"][0]["resumes"]) for each in manifests) == 2
    project.assert_nothing_is_left()
    cluster.assert_nothing_is_left()
