"""What local hosts are made of, as root and as an ordinary user."""

import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.e2e.ordinary_user import as_ordinary_user
from tests.e2e.project import ONE_HOST, THREE_HOSTS

INSTALLS = """
- hosts: cloud
  gather_facts: false
  prepare:
    - shell: apt-get install -y {{ artifacts_dir }}/probe.deb
    - shell: python3 -m venv --without-pip /tmp/venv
    - shell: touch /etc/e2cfl-probe /opt/e2cfl-probe ~/e2cfl-probe
    - command: tmux new-session -d -s probe 'sleep 987'
"""
PROBES = ["/usr/bin/e2cfl-probe", "/etc/e2cfl-probe", "/opt/e2cfl-probe", "/root/e2cfl-probe"]


def build_package(folder):
    root = folder / "package"
    for name, text in {
        "DEBIAN/control": "Package: probe\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n",
        "usr/bin/e2cfl-probe": "#!/bin/sh\necho installed\n",
    }.items():
        (root / name).parent.mkdir(mode=0o755, parents=True)
        (root / name).write_text(text)
    (root / "usr/bin/e2cfl-probe").chmod(0o755)
    subprocess.run(
        ["dpkg-deb", "--root-owner-group", "-b", root, folder / "probe.deb"], check=True, capture_output=True
    )


@pytest.mark.parametrize("user", ["current", pytest.param("ordinary", marks=pytest.mark.slow)])
def test_each_host_is_a_machine_of_its_own(new_project, user, request):
    project = new_project("project") if user == "current" else as_ordinary_user(new_project, request)
    project.write(INSTALLS, THREE_HOSTS.replace("egress: false", "egress: false, mounts: ../artifacts"))
    build_package(project.artifacts)
    project.run("deploy")
    assert project.on("cloud", f"e2cfl-probe && ls {' '.join(PROBES)} && pgrep -x sleep").startswith(
        "installed\n"
    )
    project.on("edge", f"! ls -d {' '.join(PROBES)} /tmp/venv 2>/dev/null | grep . && ! pgrep -x sleep")
    assert not any(map(os.path.exists, PROBES))
    if user == "current" and os.geteuid() == 0:
        mode, device = project.on("cloud", "stat -c '%a %d' /dev/null").split()
        assert (mode, int(device) == Path("/dev/null").stat().st_dev) == ("666", False)
    assert "Read-only" in project.on("cloud", f"touch {project.artifacts}/new 2>&1", code=1)
    for address in ("10.203.0.12", "[fde2:cf1::12]"):
        assert project.on("cloud", f"socat -T1 -u TCP:{address}:22 -").startswith("SSH-2.0")
    assert project.on("cloud", "ip route show default; ip -6 route show default") == ""
    project.assert_destroy_leaves_nothing()


def test_an_ordinary_user_is_told_why_there_is_no_egress(new_project, request):
    if Path("/dev/net/tun").stat().st_mode & 0o006:
        pytest.skip("everyone may open /dev/net/tun here")
    project = as_ordinary_user(new_project, request).write(layers=ONE_HOST.replace("{egress: false}", ""))
    assert "`egress: false`" in project.run("deploy", code=1).stderr
    assert "/dev/net/tun" in project.run("doctor", code=1).stdout
    project.assert_nothing_is_left()


def test_hosts_inherit_the_index_proxy_and_certificate_settings(project, tmp_path):
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("this user cannot open /dev/net/tun")
    certificate = tmp_path / "our ca.pem"
    certificate.write_text("certificate")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as index,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as other,
    ):
        threading.Thread(target=index.serve_forever, daemon=True).start()
        project.environment |= {
            "PIP_INDEX_URL": f"http://127.0.0.1:{index.server_port}/",
            "PIP_CERT": str(certificate),
            "ftp_proxy": "http://proxy.invalid",
            "no_proxy": "localhost",
            "SCW_SECRET_KEY": "not for hosts",
        }
        project.write(layers=ONE_HOST.replace("{egress: false}", "")).run("deploy")
        fetch = "import os, urllib.request as r; print(r.urlopen(os.environ['PIP_INDEX_URL']).status)"
        assert project.on("cloud", f'python3 -c "{fetch}"; cat "$PIP_CERT"') == "200\ncertificate"
        # The rest of the machine's loopback stays out of reach.
        project.on("cloud", f"socat -T1 -u TCP:10.204.0.2:{other.server_port} -", code=1)
        index.shutdown()
    environment = project.on("cloud", "env")
    assert "ftp_proxy=http://proxy.invalid" in environment
    direct = next(line for line in environment.splitlines() if line.startswith("no_proxy="))
    assert "fde2:cf1::11" in direct and "127.0.0.1" not in direct
    assert "not for hosts" not in environment
    project.assert_destroy_leaves_nothing()
