"""Many hosts behind one sshd that drops logins, as a stock one does when more than ten are pending."""

import os
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest

from e2cfl.providers.local.requirements import program
from e2cfl.system.keys import ensure_key_pair
from tests.e2e.project import eventually

HOSTS = 4
SSHD = """\
ListenAddress 127.0.0.1:{port}
HostKey {key}
AuthorizedKeysFile {key}.pub
StrictModes no
PidFile none
LogLevel VERBOSE
MaxStartups {pending}
"""
LAYERS = """
environment:
  static: {{key: {key}, {jump} hosts: [{hosts}]}}
layers:
  - {{name: lab, services: [{{name: Node, quantity: {count}}}]}}
"""
WORKFLOW = """
- hosts: lab
  depends_on: [{service_selector: lab.node.1.1, prefix: first}]
  launch:
    - raw: "true"
"""


@pytest.fixture
def lab(no_route, project):
    """Two real sshds: a gateway that admits one pending login, and one that stands for every host."""
    key = project.folder / "key"
    ensure_key_pair(key)
    servers = []
    for port, pending in ((2201, 1), (2202, 100)):
        config = project.folder / f"sshd-{port}.conf"
        config.write_text(SSHD.format(port=port, key=key, pending=pending))
        # sshd insists on a folder in /run, which must not be made on the machine itself.
        start = 'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
        sshd = [program("sshd"), "-D", "-f", config, "-E", config.with_suffix(".log")]
        servers.append(subprocess.Popen(["unshare", "--mount", "sh", "-c", start, "sh", *sshd]))
    for log in (project.folder / "sshd-2201.log", project.folder / "sshd-2202.log"):
        eventually(lambda log=log: log.exists() and "Server listening" in log.read_text())
    hosts = ", ".join(
        f"{{address: localhost, port: 2202, ipv4: 127.0.0.{number}}}" for number in range(1, HOSTS + 1)
    )

    def write(jump):
        project.write(WORKFLOW, LAYERS.format(key=key, jump=jump, hosts=hosts, count=HOSTS))

    yield SimpleNamespace(key=key, write=write, log=(project.folder / "sshd-2201.log").read_text)
    for server in servers:
        server.terminate()
        server.wait(30)


def test_hosts_share_one_login_to_their_jump_host(lab, project):
    lab.write("jump: '127.0.0.1:2201',")
    project.run("deploy")
    assert lab.log().count("Accepted publickey") == 1
    assert all(host["reachable"] for host in project.status()[0]["hosts"])
    assert lab.log().count("Accepted publickey") == 2
    assert "MaxStartups" not in lab.log()

    # A session in another terminal outlives the command whose login it shares.
    forwarding = project.start("ssh", "--host", "lab.node.1.1", "-l", 2203, "-r", 2202)
    eventually(_greets)
    project.run("network")
    assert _greets()
    forwarding.terminate()
    forwarding.wait(30)
    project.assert_destroy_leaves_nothing()


def test_so_do_those_behind_a_proxyjump_of_the_users_own(lab, project):
    config = project.folder / "users_config"
    config.write_text(
        "Host localhost\n ProxyJump gate\n"
        f"Host gate\n HostName 127.0.0.1\n Port 2201\n IdentityFile {lab.key}\n"
        f" StrictHostKeyChecking accept-new\n UserKnownHostsFile {project.folder}/known\n"
    )
    # ssh finds ~/.ssh/config through the account, and not through $HOME. The last -F wins.
    wrapper = project.folder / "bin" / "ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n')
    wrapper.chmod(0o755)
    project.environment["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    lab.write("")
    project.run("layers-services")
    assert lab.log().count("Accepted publickey") == 1
    assert "MaxStartups" not in lab.log()
    project.assert_destroy_leaves_nothing()


def _greets():
    with socket.socket() as client:
        client.settimeout(30)
        return client.connect_ex(("127.0.0.1", 2203)) == 0 and client.recv(4) == b"SSH-"
