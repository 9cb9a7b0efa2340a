"""The `flower` entry, with real Flower on real local hosts."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.e2e.flower.federation import (
    APP,
    AT_WORK,
    GATE,
    PATIENCE,
    SERVER,
    metrics,
    seen,
    until_round_two,
    write,
)
from tests.e2e.project import eventually
from tests.e2e.tutorial.packages import flower_python
from tests.rounds import without_bytes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NOTE = 'it\'s "$HOME" `id`; é\\'
GPUS = {
    "hosts": "edge",
    "gather_facts": False,
    "prepare": [
        {"copy": {"dest": "/usr/local/bin/nvidia-smi", "mode": "0755", "content": "#!/bin/sh\nseq 0 1\n"}}
    ],
}
# So many that they are fetched as one archive.
MANY_OUTPUTS = {
    "hosts": "cloud",
    "gather_facts": False,
    "finalize": [{"shell": "cd /var/tmp/e2cfl-root/*/server/work/seen && seq 30 | split -l 1 - 'é part-'"}],
}
REFUSALS = {
    "1.42.0": "Failed to activate SuperNode",
    "1.25.0": "No SuperNode found with the given public key",
}
UNREGISTERED = """
    unset http_proxy https_proxy; cd /tmp && ssh-keygen -q -t ecdsa -b 384 -N '' -f stranger &&
    PATH={bin}:$PATH FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 timeout 60 flower-supernode \
        --superlink '[fde2:cf1::11]:9092' --root-certificates /var/tmp/e2cfl-root/*/bundle-*/ca.crt \
        --auth-supernode-private-key stranger >stranger.log 2>&1
    echo "exit code $?"; cat stranger.log
"""


@pytest.mark.parametrize("version", ["1.42.0", "1.25.0"])
def test_six_clients_train_securely_and_outlast_the_controller(project, version):
    run_config = {"gate": GATE, "note": NOTE}
    write(
        project, version, before=[GPUS, MANY_OUTPUTS], clients_per_host=3, quorum="all", run_config=run_config
    )
    # The hosts inherit a site's proxy, which Flower's own connections must not take.
    project.environment |= dict.fromkeys(["http_proxy", "https_proxy"], "http://proxy.invalid")
    deploy = until_round_two(project.start("deploy"))

    listening = {line.split()[3] for line in project.on("all", "ss -Htln").replace(" | ", "|").splitlines()}
    exposed = {each.rpartition(":")[2] for each in listening if "127.0.0.1" not in each}
    assert exposed == {"22", "9092"}
    stranger = project.on("edge.client.1.1", UNREGISTERED.format(bin=flower_python(version).parent))
    assert "SuperNode ID" not in stranger and "exit code 124" not in stranger
    assert REFUSALS[version] in stranger

    tail = project.start("logs", "--host", "edge.client.1.2", "--follow", "--lines", 500)
    eventually(lambda: "edge.client.1.2 supernode-5 | " in tail.out())
    assert "edge.client.1.1" not in tail.out()
    assert f"{SERVER} run | Round 1 took" in project.run("logs", "--lines", 100).stdout

    if version == "1.42.0":
        drop_connections(project)
        assert "Training goes on" in project.finish(deploy, code=1).stderr
        again = ["deploy"]
    else:
        deploy.kill()
        again = ["workflow", "launch", "--finalize"]
    before = tail.out()
    project.on("edge", f"touch {GATE}")
    eventually(lambda: "The run is complete" in project.run("logs", "--host", SERVER).stdout)
    assert tail.out() != before
    tail.send_signal(signal.SIGINT)
    project.finish(tail, code=130)
    # Were the run started again, its second round would now never end.
    project.on("edge", f"rm {GATE}")
    assert "Round 2 took" in project.run(*again, seconds=PATIENCE).stderr

    clients = seen(project, 2)
    assert [(each["partition-id"], each["num-partitions"]) for each in clients] == [(n, 6) for n in range(6)]
    assert [each["gpu"] for each in clients] == ["0", "1", "0"] * 2
    assert len({each["folder"] for each in clients}) == 6
    assert {(each["note"], each["sees-app"]) for each in clients} == {(NOTE, True)}
    train = {"asked": 6, "answered": 6, "failed": 0, "metrics": {"partition": pytest.approx(2.5)}}
    assert [(each["format"], each["round"], without_bytes(each["train"])) for each in metrics(project)] == [
        (1, 1, train),
        (1, 2, train),
    ]
    (ran,) = project.manifest["federations"]
    assert (ran["flower"], ran["warm"], ran["tls"]) == (version, True, True)
    assert ran["superlink"] == "[fde2:cf1::11]:9092"
    assert sorted(int(each.read_text()) for each in project.results.glob("seen/é part-*")) == [*range(1, 31)]
    assert not list(project.results.glob("flower/*.zip"))
    assert len(list(project.results.glob("flower/supernode-*.log"))) == 6
    assert not any(
        b"PRIVATE KEY" in file.read_bytes() for file in project.scenario.rglob("*") if file.is_file()
    )
    assert (project.artifacts / "pyproject.toml").read_text() == (APP / "pyproject.toml").read_text()
    assert project.on("all", AT_WORK) == ""
    project.assert_destroy_leaves_nothing()


def drop_connections(project):
    for socket in Path("/tmp", f"e2cfl-{project.manifest['deployment']}").glob("?" * 10):
        subprocess.run(["ssh", "-F", "/dev/null", "-S", socket, "-O", "exit", "host"], timeout=30, check=True)


def test_a_killed_supernode_is_restarted_and_trains_again(project):
    """The second round is silent until the SuperLink misses the node, and that is no failure."""
    write(project, run_config={"gate": GATE, "rounds": 3})
    deploy = until_round_two(project.start("deploy"))
    project.on("edge.client.1.1", f"touch {GATE}")
    project.on("edge.client.1.2", f"kill -KILL $(pgrep -f '[p]artition-id=1'); touch {GATE}")
    project.finish(deploy, seconds=PATIENCE)
    assert [each["train"]["answered"] for each in metrics(project)] == [2, 1, 2]
    assert [each["partition-id"] for each in seen(project, 3)] == [0, 1]
    assert "Partition 1 ended" in (project.results / "flower/keeper-edge.client.1.2.log").read_text()


def test_a_shortcut_that_fails_says_so_once_and_the_run_goes_on(project):
    write(project, hosts=1, run_config={"rounds": 2})
    with (project.artifacts / "probe/server_app.py").open("a") as file:
        file.write("import os\nos.environ.pop('E2CFL_OBJECT_STORE', None)\n")
    project.run("deploy", "--destroy")
    assert [each["train"]["answered"] for each in metrics(project)] == [1, 1]
    assert (project.results / "flower/run.log").read_text().count("e2cfl: the shortcut for an app's") == 1
