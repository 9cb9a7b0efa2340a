"""Deployments on a real Slurm, as an ordinary user."""

import json
import os
import pty
import sys

import pytest
import yaml

from tests.e2e.flower.federation import metrics, until_round_two
from tests.e2e.ordinary_user import as_ordinary_user
from tests.e2e.project import eventually
from tests.e2e.slurm.cluster import ADMIN, CHECKOUT, COLLEAGUE, GATE, OUR_PORTS, beyond_ci, write_federation
from tests.e2e.test_quickstart import assert_trained

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HELLO = "- {hosts: all, gather_facts: false, launch: [{command: id -un}]}"
# Prints those that neither hang up at once, nor greet as sshd and the tunnel do.
OPEN_PORTS = """
for port in {ports}; do
    answer=$(socat -T 0.5 -u TCP:127.0.0.1:$port - | base64 -w 0)
    [ -n "$answer" ] || timeout 2 socat -u TCP:127.0.0.1:$port /dev/null || echo "open: $port"
done
"""


def test_the_quickstart_trains_with_only_its_provider_changed(cluster, project):
    assert cluster.on_nodes("pgrep sshd; ip route show default; ip -6 route show default") == ""
    project.run("init")
    file = project.scenario / "layers_services.yaml"
    file.write_text(file.read_text().replace("  local:\n", f"  slurm: {json.dumps(cluster.block)}\n"))
    assert "would start now" in project.run("plan").stdout
    assert cluster.jobs() == {}

    project.run("deploy", seconds=800)
    assert_trained(project)
    assert project.manifest["federations"][0]["tunnel"]
    left = [line for line in cluster.on_nodes("ps -e -o comm,args").splitlines() if "e2cfl_runtime" in line]
    assert len(left) == 3 and all("e2cfl-standby" in line for line in left)
    (job,), (status,) = cluster.jobs(), project.status()
    assert (status["state"], [host["reachable"] for host in status["hosts"]]) == ("ready", [True] * 3)
    assert "cloud.server.1.1 run | Round 3 took" in project.run("logs", "--lines", 500).stdout
    # A site that tracks processes by cgroup ends them with their step, so all must be in the one that lasts.
    parents = "p=$$; while [ $p != 1 ]; do cat /proc/$p/comm; p=$(ps -o ppid= -p $p | xargs); done"
    assert "slurmstepd" in project.on("cloud", parents).split()
    assert project.on("cloud", "echo $(id -un) $SLURM_JOB_ID.$SLURM_STEP_ID") == f"researcher {job}.0\n"
    assert cluster.run("squeue -h --steps -o %i").split() == [f"{job}.0", f"{job}.batch"]

    refusal = project.run("extend", code=1).stdout
    assert "slurm: not granted" in refusal and "this site does not let users extend a job" in refusal
    project.assert_destroy_leaves_nothing()
    cluster.assert_nothing_is_left()


@beyond_ci
def test_two_deployments_share_a_node_and_keep_its_other_users_out(cluster, new_project):
    layers = cluster.layers(options=["--nodelist=node1", "--nodes=1"])
    projects = [write_federation(new_project(name), layers) for name in ("one", "two")]
    # All four hosts fill the node, and the colleague's job must run beside them.
    cluster.run("scontrol update partitionname=main oversubscribe=force:2", ADMIN)
    try:
        deploys = [until_round_two(each) for each in [project.start("deploy") for project in projects]]
        assert {host["address"] for each in projects for host in each.manifest["hosts"]} == {"node1"}
        # Each has two sshds, both ends of a tunnel, a SuperLink and a SuperNode.
        ports = projects[0].on("cloud", OUR_PORTS).split()
        assert len(ports) == 2 * 6
        probe = OPEN_PORTS.format(ports=" ".join(ports))
        assert cluster.run(f"srun -w node1 bash -s <<'END'\n{probe}\nEND", COLLEAGUE) == ""
        assert projects[0].on("cloud", probe).count("open") == 2 * 3
    finally:
        cluster.run("scontrol update partitionname=main oversubscribe=no", ADMIN)
    journal = json.loads(next(projects[0].state.glob("deployments/*/journal.json")).read_text())
    host = journal["shares"]["slurm"]["hosts"][0]
    ssh = f"ssh -oBatchMode=yes -oStrictHostKeyChecking=no -p {host['login']['port']}"
    cluster.run("[ -e ~/.ssh/id_ed25519 ] || ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519", COLLEAGUE)
    for user in ("researcher", "colleague"):
        assert "Permission denied" in cluster.run(f"{ssh} {user}@node1 true 2>&1", COLLEAGUE, check=False)
    assert "Permission denied" in cluster.run(f"ls {host['folder']} 2>&1", COLLEAGUE, check=False)

    cluster.run(f"touch {GATE}")
    for project, deploy in zip(projects, deploys, strict=True):
        project.finish(deploy)
        assert [each["round"] for each in metrics(project)] == [1, 2, 3]
    assert len({each.manifest["federations"][0]["superlink"] for each in projects}) == 2
    projects[0].assert_destroy_leaves_nothing()
    assert projects[1].on("cloud", "echo alive") == "alive\n"


@beyond_ci
def test_services_with_different_needs_start_together_and_see_only_their_gpus(cluster, project):
    server = {"quantity": 2, "gpus": 1, "cpus": 2, "memory": "3G", "constraint": "large"}
    client = {"setup": 'export OWN="it\'s $SHARED"', "servers": ["node1"]}
    setup = ["module() { echo loaded $2; }; export -f module", "export SHARED=common"]
    project.write(HELLO, cluster.layers(server, client, setup=setup, options="--time-min=5"))
    project.run("deploy")
    assert [job.partition("+")[2] for job in sorted(cluster.jobs())] == ["0", "1"]
    facts = 'echo "$(hostname) $SLURM_CPUS_PER_TASK [$CUDA_VISIBLE_DEVICES] $OWN"'
    seen = [project.on(f"cloud.server.1.{number}", facts).strip() for number in (1, 2)]
    assert seen == ["node2 2 [0]", "node2 2 [1]"]
    assert cluster.run("squeue -h -o %m -S i").split() == ["1.50G", "1000M"]
    assert project.on("edge", facts) == "node1 1 [] it's common\n"
    assert project.on("edge", "module load cuda") == "loaded cuda\n"
    project.assert_destroy_leaves_nothing()
    cluster.assert_nothing_is_left()


@beyond_ci
def test_what_keeps_the_job_from_running_is_told(cluster, project):
    project.write(HELLO, cluster.layers(partition="nowhere"))
    assert "invalid partition" in project.run("plan", code=1).stderr.lower()
    assert "invalid partition" in project.run("deploy", code=1).stderr.lower()
    project.write(HELLO, cluster.layers(scratch="/nowhere"))
    assert "/nowhere is no folder that you can write to" in project.run("deploy", code=1).stderr
    project.write(HELLO, cluster.layers(client={"setup": "module load pyton"}))
    errors = project.run("deploy", code=1).stderr
    assert (
        "edge.client.1.1 on node1: `module load pyton` failed" in errors and "module: command not" in errors
    )
    cluster.on_nodes("chmod -x /usr/sbin/sshd")
    try:
        assert (
            "node1 has no sshd program" in project.write(HELLO, cluster.layers()).run("deploy", code=1).stderr
        )
    finally:
        cluster.on_nodes("chmod +x /usr/sbin/sshd")
    project.write(HELLO, cluster.layers(cpus=64))
    assert "Slurm refuses the job" in project.run("plan", code=1).stderr
    cluster.run("scontrol update nodename=node2 state=down reason=maintenance", ADMIN)
    assert "not available" in project.write(HELLO, cluster.layers(gpus=1)).run("plan").stdout
    cluster.run("scontrol update nodename=node2 state=resume", ADMIN)
    eventually(lambda: cluster.run("sinfo -h -p main -o %t") == "idle")
    # The corrected scenario needs no `destroy` first, since no host was ever up.
    project.write(HELLO, cluster.layers())
    project.run("deploy", "--destroy")
    cluster.assert_nothing_is_left()


@beyond_ci
def test_it_mixes_with_another_provider(cluster, project):
    layers = cluster.layers({"environment": "local"}, environment={"local": {"egress": False}})
    project.write(HELLO, layers).run("deploy")
    assert project.on("all", "id -un").split() == [
        "cloud.server.1.1",
        "|",
        "root",
        "edge.client.1.1",
        "|",
        "researcher",
    ]
    project.assert_destroy_leaves_nothing()
    cluster.assert_nothing_is_left()


@beyond_ci
def test_it_runs_on_the_login_host_itself(cluster):
    layers = yaml.safe_load(cluster.layers())
    layers["environment"]["slurm"] = None
    e2cfl = f"{sys.executable} -m e2cfl --no-report"
    printed = cluster.run(f"""
        set -e; cd $(mktemp -d); export PYTHONPATH={CHECKOUT} HOME=$PWD SCW_SECRET_KEY=hidden
        echo '{json.dumps(layers)}' >layers_services.yaml; echo '{HELLO}' >workflow.yaml
        {e2cfl} deploy . </dev/null >&2
        {e2cfl} ssh --host cloud --command 'echo $(hostname) "[$SCW_SECRET_KEY]"' </dev/null
        {e2cfl} destroy . </dev/null
    """)
    assert printed == "node1 []" and cluster.jobs() == {}


@beyond_ci
def test_the_cluster_starts_and_stops_with_no_root(new_project, request):
    project = as_ordinary_user(new_project, request).write()
    request.addfinalizer(lambda: project.run("local-slurm", "--stop"))
    block = project.run("local-slurm").stdout
    project.write(HELLO, f"environment:\n{block}layers: {{name: cloud, services: {{name: Server}}}}")
    project.run("deploy")
    assert project.on("cloud", "id -un") == "researcher\n"
    project.run("destroy")
    project.run("local-slurm", "--stop")
    project.assert_nothing_is_left()
    assert not (project.state / "local-slurm").exists()


@beyond_ci
def test_a_second_factor_is_asked_for_once(cluster, project):
    cluster.run(
        """
        cp /etc/e2cfl/sshd_config /run/sshd_config; echo researcher:123456 | chpasswd
        echo 'Match User researcher
            PasswordAuthentication yes
            AuthenticationMethods publickey,password' >>/etc/e2cfl/sshd_config
        kill -HUP $(pgrep -of /usr/sbin/sshd.*listener)
        """,
        ADMIN,
    )
    try:
        project.write(HELLO, cluster.layers(ssh_config=str(cluster.plain_config)))
        eventually(lambda: "run e2cfl in a terminal" in project.run("plan", code=1).stderr)
        assert in_terminal(project, "deploy").count("password:") == 1
        assert project.on("cloud", "id -un") == "researcher\n"
        assert in_terminal(project, "destroy").count("password:") == 0
    finally:
        cluster.run("cp /run/sshd_config /etc/e2cfl/; kill -HUP $(pgrep -of /usr/sbin/sshd.*listener)", ADMIN)


def in_terminal(project, command):
    """Run it, answer each prompt for a password, and return the screen."""
    child, terminal = pty.fork()
    if not child:
        os.chdir(project.folder)
        os.execve(project.program[0], [*project.program, command], os.environ | project.environment)
    screen = b""
    with os.fdopen(terminal, "r+b", buffering=0) as stream:
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            try:
                screen += (shown := stream.read(4096))
            except OSError:
                continue
            if b"password:" in shown:
                stream.write(b"123456\n")
    assert ended[1] == 0, screen.decode()
    return screen.decode()
