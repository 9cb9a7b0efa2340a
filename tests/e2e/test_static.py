"""The static provider, against an sshd on loopback that leads into local hosts."""

import socket
import subprocess

import pytest

from tests.e2e.project import THREE_HOSTS, eventually
from tests.study.lab import LEDGER, Lab

STATIC = """
environment:
  static:
    user: root
    key: {key}
    jump: root@127.0.0.1:{port}
    hosts:
      - 10.203.0.12
      - {{address: "fde2:cf1::13", port: 22}}
layers:
  - name: lab
    services:
      - {{name: Server, servers: "fde2:cf1::13"}}
      - {{name: Client}}
"""
WORKFLOW = """
- hosts: lab.client.*
  gather_facts: false
  depends_on: [{service_selector: lab.server.*, prefix: server}]
  launch:
    - shell: echo {{ _self.url }} {{ server.url4 }} {{ server.url6 }} {{ server.gateway }} > /tmp/seen
  finalize:
    - synchronize: {mode: pull, src: /tmp/seen, dest: "{{ working_dir }}/"}
"""


@pytest.fixture
def lab(new_project):
    """Three machines that the user 'already has'; only the first is reachable, on a loopback port."""
    lab = new_project("lab").write(layers=THREE_HOSTS)
    lab.run("deploy")
    with socket.create_server(("127.0.0.1", 0)) as free:
        lab.port = free.getsockname()[1]
    lab.start("ssh", "--host", "cloud", "-l", lab.port, "-r", 22)
    with socket.socket() as client:
        eventually(lambda: client.connect_ex(("127.0.0.1", lab.port)) == 0)
    [lab.key] = lab.state.glob("deployments/*/id_ed25519")
    return lab


def test_static_hosts_behind_a_jump_host_are_used_and_never_destroyed(lab, new_project):
    project = new_project("my lab's scenario").write(WORKFLOW, STATIC.format(key=lab.key, port=lab.port))
    project.run("deploy", "--destroy")
    assert (project.results / "seen").read_text() == "10.203.0.12 10.203.0.13 [fde2:cf1::13] 127.0.0.1\n"
    project.assert_nothing_is_left()
    assert lab.files_in_tmp("edge.client.1.1") == ["seen"]

    # A lasting machine's key is remembered from one deployment to the next.
    replace_key = "cd /etc/e2cfl && rm host-key && ssh-keygen -q -t ed25519 -N '' -f host-key"
    lab.on("edge.client.1.1", f"{replace_key} && pkill -HUP -o -x sshd")
    assert "the host key of lab.client.2.1 has changed" in project.run("deploy", code=1).stderr
    project.assert_nothing_is_left()


def test_a_refused_key_is_reported(lab, project):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", project.folder / "other"], check=True
    )
    project.write(WORKFLOW, STATIC.format(key="../other", port=lab.port))
    assert "Permission denied" in project.run("deploy", code=1).stderr
    project.assert_nothing_is_left()


@pytest.mark.slow
def test_a_detached_sweep_runs_on_a_lone_host_and_can_be_stopped(lab, tmp_path_factory):
    user = Lab(tmp_path_factory.mktemp("user"), LEDGER)
    key = next(lab.state.glob("deployments/*/id_ed25519"))
    hosts = STATIC.format(key=key, port=lab.port).replace("      - {name: Client}\n", "")
    (user.folder / "hosts").mkdir()
    (user.folder / "hosts/layers_services.yaml").write_text(hosts)
    user.study(clients=1, seeds=[0, 1, 2, 3], fixed={"run_config.pause": 1}, simulate={"run_on": "hosts"})

    assert "may be switched off" in user.sweep("--detach").stderr and not user.processes()
    eventually(lambda: user.run("status", user.output) and user.attempts, 300)
    assert "interrupted" in user.run("stop", user.output).stdout
    user.sweep("--detach")
    user.run("wait", user.output)

    assert user.rows("table.csv")[0]["mean"] == "4.5"
    assert "e2cfl-loop" not in lab.on("edge", "ls /var/tmp; ps -e -o args")
