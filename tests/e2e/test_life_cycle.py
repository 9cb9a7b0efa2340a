"""Reuse, the lock, rehearsals, and `ssh` and `status` beside a running deploy."""

import os
import signal
import socket
import stat
import subprocess
from contextlib import suppress

import psutil

from tests.e2e.project import ONE_HOST, THREE_HOSTS, eventually

APPENDS = "- {hosts: cloud, gather_facts: false, launch: [{shell: echo run >> /tmp/runs}]}"


def test_a_second_deploy_reuses_the_hosts_or_says_what_differs(project):
    project.write(APPENDS).run("deploy")
    assert "Reusing 1 host" in project.run("deploy").stderr
    project.write(APPENDS, THREE_HOSTS.replace("egress: false", "egress: false, mounts: ."))
    errors = project.run("deploy", code=1).stderr
    assert "newly asked of local: edge.client.1.1, edge.client.1.2" in errors
    assert "local: mounts was unset, and is now ." in errors
    assert project.on("cloud", "cat /tmp/runs") == "run\nrun\n"
    (project.scenario / "layers_services.yaml").write_text("{ broken")
    project.assert_destroy_leaves_nothing()


def test_hosts_that_a_reboot_ended_are_made_again(project):
    project.write(APPENDS).run("deploy")
    for process in project.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not project.processes())
    assert "will be made again" in project.run("deploy").stderr
    assert project.on("cloud", "cat /tmp/runs") == "run\n"
    project.assert_destroy_leaves_nothing()


def test_two_scenarios_at_once_with_the_same_names(new_project):
    first, second = (new_project(name) for name in ("first", "second"))
    second.environment, second.state = first.environment, first.state
    for each in (first, second):
        each.write(APPENDS.replace("echo run", f"echo {each.folder.name}"))
    for each, deploy in [(each, each.start("deploy")) for each in (first, second)]:
        each.finish(deploy)
    assert first.on("cloud", "cat /tmp/runs") == "first\n"
    first.run("destroy")
    assert "Other deployments are live" in first.run("destroy").stderr
    assert second.on("cloud", "cat /tmp/runs") == "second\n"
    second.assert_destroy_leaves_nothing()
    first.assert_nothing_is_left()


def test_ssh_and_status_work_while_deploy_holds_the_lock(project):
    waits = "echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done; echo done"
    project.write(f"- {{hosts: cloud, gather_facts: false, launch: [{{shell: '{waits}'}}]}}", THREE_HOSTS)
    deploy = project.start("deploy")
    eventually(lambda: "cloud.server.1.1 | waiting" in deploy.err())
    assert "waiting\n" in (project.results / "logs" / "cloud.server.1.1.log").read_text()
    [status] = project.status()
    assert (status["state"], status["running_command"]) == ("ready", "e2cfl deploy")
    for command in ("deploy", "destroy"):
        assert f"`e2cfl deploy` (process {deploy.pid})" in project.run(command, code=1).stderr
    project.on("cloud", "touch /tmp/go")
    output = project.finish(deploy).stderr
    assert (output.count("| waiting"), output.count("| done")) == (1, 1)


def test_ssh(project):
    project.write(layers=THREE_HOSTS).run("deploy")
    assert sorted(project.on("trainer", "hostname").splitlines()) == [
        "edge.client.1.1 | edge-client-1-1",
        "edge.client.1.2 | edge-client-1-2",
    ]
    failed = project.run("ssh", "--host", "edge.*", "--command", "hostname | grep -q 1-1 || exit 9", code=9)
    assert failed.stderr == "error: edge.client.1.2 exited 9\n"
    project.on("cloud", "exit 4", code=4)
    assert project.run("ssh", input="3\nhostname\n").stdout.endswith("edge-client-1-2\n")
    assert "--host" in project.run("ssh", code=2).stderr
    assert "did you mean 'edge.client.*'" in project.run("ssh", "--host", "edge.clinet.*", code=1).stderr

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tunnel = project.start("ssh", "--host", "cloud", "--forward", "-l", port, "-r", 22)
    with socket.socket() as client:
        eventually(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
        assert client.recv(7) == b"SSH-2.0"
    os.killpg(tunnel.pid, signal.SIGINT)
    tunnel.wait(10)
    project.assert_destroy_leaves_nothing()


def test_a_changed_host_key_is_refused(project):
    project.write(APPENDS).run("deploy")
    project.on(
        "cloud",
        "cd /etc/e2cfl && rm host-key && ssh-keygen -q -t ed25519 -N '' -f host-key && pkill -HUP -o -x sshd",
    )
    assert "the host key of cloud.server.1.1 has changed" in project.run("deploy", code=1).stderr
    project.on("cloud", "true", code=255)
    project.environment["ANSIBLE_HOST_KEY_CHECKING"] = "false"
    assert "could not reach cloud.server.1.1" in project.run("workflow", "launch", code=1).stderr
    project.assert_destroy_leaves_nothing()


def test_keys_and_state_are_private_and_ignored_by_git(project):
    subprocess.run(["git", "init", "-q", project.folder], check=True)
    project.write(APPENDS).run("deploy")
    [deployment] = project.state.glob("deployments/*/")
    private = [project.state, deployment, *deployment.iterdir(), *project.state.glob("providers/local/*")]
    assert deployment / "id_ed25519" in private
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    untracked = subprocess.check_output(
        ["git", "status", "--porcelain", "-uall"], cwd=project.folder, text=True
    )
    assert "state/" not in untracked
    assert not any(
        b"PRIVATE KEY" in file.read_bytes() for file in project.scenario.rglob("*") if file.is_file()
    )


def test_a_rehearsal_runs_any_provider_and_keeps_apart_from_the_real_deployment(project):
    project.write(APPENDS).run("deploy")
    elsewhere = ONE_HOST.replace("local: {egress: false}", "iotlab: {cluster: grenoble}")
    project.write(APPENDS.replace("]}", ", {command: 'true', delegate_to: localhost}]}"), elsewhere)
    assert "iotlab" in project.run("deploy", code=1).stderr
    assert "warning[runs-on-controller]" in project.run("deploy", "--local", "--no-egress").stderr
    real, rehearsal = project.status()
    assert (real["rehearsal"], rehearsal["rehearsal"]) == (False, True)
    project.run("ssh", "--local", "--command", "touch /tmp/rehearsal")
    assert project.files_in_tmp("cloud") == ["runs"]
    project.run("destroy", "--local")
    assert [each["id"] for each in project.status()] == [real["id"]]
    project.assert_destroy_leaves_nothing()
