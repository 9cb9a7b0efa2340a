"""The habits of real sites, on the cluster of `e2cfl local-slurm --awkward`."""

import csv
import json

import pytest
import yaml

from tests.e2e.flower.federation import metrics, seen, until_round_two
from tests.e2e.project import eventually
from tests.e2e.slurm.cluster import ADMIN, COLLEAGUE, GATE, USER, beyond_ci, write_federation
from tests.e2e.test_quickstart import assert_trained
from tests.e2e.tutorial.packages import examples_python, flower_python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), beyond_ci]

HELLO = "- {hosts: all, gather_facts: false, launch: [{command: id -un}]}"
WHOLE = {"partition": "whole", "whole_nodes": True}
GPUS = 'echo "${CUDA_VISIBLE_DEVICES-unset} ${ROCR_VISIBLE_DEVICES-unset}"'


def test_the_quickstart_trains_behind_the_proxy(awkward, project):
    project.run("init")
    file = project.scenario / "layers_services.yaml"
    file.write_text(file.read_text().replace("  local:\n", f"  slurm: {json.dumps(awkward.block)}\n"))
    project.run("deploy", seconds=800)
    assert_trained(project)
    assert project.on("cloud", "echo $http_proxy $no_proxy") == "http://127.0.0.1:9 localhost\n"
    assert "shortcut" not in "".join(log.read_text() for log in project.results.glob("flower/*.log"))
    project.assert_destroy_leaves_nothing()
    awkward.assert_nothing_is_left()


def test_a_job_is_followed_and_cancelled_on_the_cluster_that_it_went_to(awkward, project):
    project.write(HELLO, awkward.layers(options=[]))
    assert "name a cluster" in project.run("plan", code=1).stderr
    try:
        awkward.run("echo export SBATCH_CLUSTERS=compute,other >~/.bash_profile")
        assert "add --clusters=NAME" in project.run("plan", code=1).stderr
        awkward.run("echo export SBATCH_CLUSTERS=compute >~/.bash_profile")
        project.run("deploy")
    finally:
        awkward.run("rm ~/.bash_profile")
    (job,) = awkward.jobs()
    assert "made again" not in project.run("deploy").stderr and [*awkward.jobs()] == [job]
    assert project.status()[0]["deadline"]
    project.assert_destroy_leaves_nothing()
    awkward.assert_nothing_is_left()


def test_hosts_that_see_the_whole_steps_amd_gpus_train_on_one_each(awkward, project):
    layers = awkward.layers({"servers": ["node1"]}, {"gpus": 1, "quantity": 2})
    write_federation(project, layers, outputs=["seen"])
    awkward.run(f"touch {GATE}")
    project.run("deploy")
    assert [project.on(f"edge.client.1.{n}", GPUS) for n in (1, 2)] == ["unset 0\n", "unset 1\n"]
    # HIP counts from 0 those that ROCm's variable leaves.
    assert [client["gpu"] for client in seen(project, 3)] == ["0", "0"]
    project.assert_destroy_leaves_nothing()


def test_a_site_of_whole_nodes_gives_their_gpus(awkward, project):
    project.write(HELLO, awkward.layers(partition="whole", gpus=1))
    assert "set `whole_nodes: true`" in project.run("plan", code=1).stderr
    project.write(HELLO, awkward.layers(**WHOLE, gpus=2, hosts_per_node=2))
    assert "was meant to have 2 of the GPUs, and node1 has 0 left" in project.run("deploy", code=1).stderr

    project.write(HELLO, awkward.layers(**WHOLE, gpus=1, hosts_per_node=2, memory="2G")).run("deploy")
    assert [project.on(host, GPUS) for host in ("cloud", "edge")] == ["0 unset\n", "1 unset\n"]
    project.assert_destroy_leaves_nothing()
    project.write(HELLO, awkward.layers(**WHOLE, hosts_per_node=2)).run("deploy")
    assert project.on("edge", GPUS) == "unset unset\n"
    project.assert_destroy_leaves_nothing()
    awkward.assert_nothing_is_left()


def test_clients_neither_share_an_exclusive_gpu_nor_train_without_theirs(awkward, project):
    write_federation(project, awkward.layers(**WHOLE, gpus=1, hosts_per_node=2), clients_per_gpu=2)
    assert "2 clients cannot share 1 GPU" in project.run("deploy", "--destroy", code=1).stderr
    hidden = {"gpus": 1, "setup": "export CUDA_VISIBLE_DEVICES="}
    write_federation(project, awkward.layers({"servers": ["node1"]}, hidden))
    assert "was meant to have a GPU and shows none" in project.run("deploy", "--destroy", code=1).stderr
    awkward.assert_nothing_is_left()


def simulate_on(project, block, hosts, python, *options, code=0):
    layers = {"name": "cluster", "services": [{"name": "Node", "quantity": hosts}]}
    write_federation(project, yaml.safe_dump({"environment": {"slurm": block}, "layers": [layers]}))
    options = ("--clients=4", "--run-config=clients=4 rounds=1", f"--python={python}", *options)
    done = project.run("simulate", "--run-on=scenario", *options, code=code)
    return done.stderr, None if code else json.loads(max(project.folder.glob("2*/manifest.json")).read_text())


def test_a_simulation_has_one_worker_for_each_exclusive_gpu_and_never_goes_without(awkward, project):
    python = flower_python("1.42.0")
    told, manifest = simulate_on(project, awkward.block | WHOLE, 1, python)
    assert sorted(each["gpu"] for each in manifest["simulation"]["workers"]) == ["0", "1"]
    assert "the ServerApp has none" in told
    hidden = {"gpus": 1, "setup": "export CUDA_VISIBLE_DEVICES="}
    assert "no GPU is to be seen on" in simulate_on(project, awkward.block | hidden, 1, python, code=1)[0]
    awkward.assert_nothing_is_left()


@pytest.mark.parametrize("site", [{}, WHOLE | {"hosts_per_node": 2}], ids=["amd", "exclusive"])
def test_ray_uses_each_hosts_gpu_behind_the_proxy(awkward, project, site):
    told, manifest = simulate_on(project, awkward.block | site | {"gpus": 1}, 2, examples_python())
    workers = manifest["simulation"]["workers"]
    assert len({each["host"] for each in workers}) == 2 and all(each["gpu"] for each in workers)
    assert ("the ServerApp has none" in told) == bool(site)
    awkward.assert_nothing_is_left()


def test_the_grace_of_a_preemption_serves_to_fetch_the_results(awkward, project):
    write_federation(project, awkward.layers(hosts_per_node=1), outputs=["seen"])
    deploy = until_round_two(project.start("deploy", "--destroy"))
    awkward.run("sbatch -p urgent -N2 --exclusive -o /dev/null --wrap true", COLLEAGUE)
    assert "was pre-empted" in project.finish(deploy, code=1).stderr
    phases = {each["name"]: each["status"] for each in project.manifest["phases"]}
    assert phases["finalize"] == "succeeded" and not (project.results / "recovered").exists()
    assert len(metrics(project)) == len(seen(project, 1)) == 1
    awkward.assert_nothing_is_left()


@pytest.mark.parametrize("is_resumed", [True, False], ids=["resumed", "left suspended"])
def test_a_suspended_job_is_named_so_and_its_results_are_fetched(awkward, project, is_resumed):
    project.environment["E2C_SILENCE_SECONDS"] = "6"
    layers = awkward.layers(hosts_per_node=1, queue_timeout="0:10" if is_resumed else "0:00:10")
    write_federation(project, layers, outputs=["seen"])
    deploy = until_round_two(project.start("deploy", "--destroy"))
    (job,) = awkward.jobs()
    awkward.run(f"scontrol suspend {job}", ADMIN)
    eventually(lambda: f"job {job} is suspended" in deploy.err())
    if is_resumed:
        assert f"job {job} is suspended" in project.run("status").stderr
        awkward.run(f"scontrol resume {job}", ADMIN)
    errors = project.finish(deploy, code=1).stderr
    assert f"Slurm suspended job {job}" in errors and "--resume" in errors and "does not answer" not in errors
    assert len(metrics(project)) == len([*project.results.glob("**/seen/1.json")]) == 1
    assert (project.results / "recovered").exists() != is_resumed
    # Slurm kills a suspended job outright, so its hosts cannot remove their TMPDIR.
    awkward.on_nodes("true" if is_resumed else "rm -r /tmp/e2cfl-????????", USER)
    awkward.assert_nothing_is_left()


def test_monitoring_counts_our_job_alone(reports, awkward, project):
    layers = awkward.layers(**WHOLE, gpus=1, hosts_per_node=2) + "monitoring: {type: dstat}\n"
    work = "import os, time\\nheld = os.urandom(1000) * 200_000\\nwhile time.process_time() < 3: pass"
    task = {"command": f"python3 -c 'exec(\"{work}\"); time.sleep(2)'"}
    project.write(json.dumps([{"hosts": "edge", "gather_facts": False, "launch": [task]}]), layers)
    project.run("deploy", "--destroy")

    def column(file, name):
        rows = csv.DictReader((project.results / file).read_text().splitlines())
        return [row[name] for row in rows]

    def figures(host, name):
        return [*map(float, column(f"monitoring-data/{host}.csv", name))]

    # Both hosts are on one node.
    busy, idle = "edge.client.1.1", "cloud.server.1.1"
    assert sum(figures(busy, "cpu_percent")) > 200 and sum(figures(idle, "cpu_percent")) < 100
    assert max(figures(busy, "memory_bytes")) > 200e6 > 2 * max(figures(idle, "memory_bytes"))
    assert [{*column(f"monitoring-data/gpu/{host}.csv", "gpu")} for host in (idle, busy)] == [{"0"}, {"1"}]
    assert column("report-files/resources.csv", "received_bytes") == ["", ""]


def test_a_task_sees_what_the_one_before_added_to_the_login(awkward, project):
    tasks = [{"shell": "echo export ADDED=yes >~/.bashrc"}, {"shell": 'echo "[$ADDED]"; rm ~/.bashrc'}]
    project.write(json.dumps([{"hosts": "edge", "gather_facts": False, "launch": tasks}]), awkward.layers())
    for options in ([], ["--stock-ansible"]):
        project.run(*options, "deploy")
        assert "[yes]" in (project.results / "logs/edge.client.1.1.log").read_text()
    project.assert_destroy_leaves_nothing()
