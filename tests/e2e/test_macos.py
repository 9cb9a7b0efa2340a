"""A controller that imitates macOS, with Linux hosts."""

import shutil
import socket
from pathlib import Path

import pytest
import yaml

from tests.e2e.flower.federation import APP, metrics
from tests.e2e.project import eventually

# Those of macOS that e2cfl, ssh and Ansible use. flock, setsid, timeout and the like are left out.
PROGRAMS = ("sh", "ssh", "ssh-keygen", "scp", "sftp", "git", "uname", "cat", "rm", "sleep")
# Its tar is BSD's, which has these options among others.
TAR = """#!/bin/sh
for word; do case $word in
    -x | -c | -C | -f | - | --no-same-owner) ;;
    -*) echo "tar: Option $word is not supported" >&2; exit 1 ;;
esac; done
exec {} "$@"
"""


@pytest.fixture
def mac(reports, project, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in PROGRAMS:
        (programs / name).symlink_to(shutil.which(name))
    (programs / "tar").write_text(TAR.format(shutil.which("tar")))
    (programs / "tar").chmod(0o755)
    project.environment |= {
        "PATH": str(programs),
        "PYTHONPATH": str(Path(__file__).parents[1] / "fakes/macos"),
    }
    return project


def write_study(project, **keys):
    study = {"app": str(APP), "clients": 2, "fixed": {"run_config": {"rounds": 1}}, "seeds": [0]}
    (project.folder / "study.yaml").write_text(yaml.safe_dump(study | keys))


def test_what_needs_linux_says_so_at_once(mac):
    write_study(mac.write())
    for command in (["simulate", APP, "--clients=2"], ["sweep", "study.yaml"]):
        errors = mac.run(*command, code=1).stderr
        assert "needs Linux" in errors and "--run-on" in errors and "bug" not in errors
    assert "local hosts need Linux" in mac.run("deploy", code=1).stderr
    assert [*mac.folder.glob("2*"), *mac.folder.glob("study-results/*/")] == []


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_all_that_uses_other_machines_works(new_project, mac):
    lab = new_project("lab").write()
    lab.run("deploy")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    lab.start("ssh", "--host", "cloud", "-l", port, "-r", 22)
    with socket.socket() as client:
        eventually(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
    key = next(lab.state.glob("deployments/*/id_ed25519"))
    static = {"user": "root", "key": str(key), "jump": f"root@127.0.0.1:{port}", "hosts": ["10.203.0.11"]}
    layers = {
        "environment": {"static": static},
        "layers": [{"name": "cloud", "services": [{"name": "Server"}]}],
    }
    entry = {"clients": "cloud", "run_config": {"clients": 1, "rounds": 1}}
    mac.write(
        yaml.safe_dump([{"hosts": "cloud", "flower": entry}]),
        yaml.safe_dump(layers | {"monitoring": {"type": "dstat"}}),
    )
    shutil.copytree(APP, mac.artifacts, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))

    mac.run("validate")
    assert "cloud" in mac.run("plan").stdout
    mac.run("deploy", "--destroy", seconds=800)
    assert len(metrics(mac)) == 1
    (mac.results / "report.html").unlink()
    mac.run("report", mac.results)
    assert (mac.results / "report.html").exists()

    options = ["--run-on=scenario", "--clients=2", "--run-config=rounds=1"]
    assert "The simulation succeeded" in mac.run("--no-report", "simulate", *options, seconds=800).stderr
    write_study(mac, simulate={"run_on": "scenario"})
    assert "1 succeeded" in mac.run("--no-report", "sweep", "study.yaml").stderr
    mac.assert_nothing_is_left()
