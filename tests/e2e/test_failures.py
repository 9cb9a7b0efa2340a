"""However a run goes wrong: the truth is told, the logs come back, and `destroy` leaves nothing."""

import json
import os
import signal
import time

import pytest

from tests.e2e.project import THREE_HOSTS, eventually

SAVES_ITS_LOG = """
- hosts: cloud
  gather_facts: false
  prepare:
    - shell: echo kept > /tmp/app.log
    - name: Set up
      shell: {prepare}
  launch:
    - name: Train
      shell: {launch}
  finalize:
    - name: Stop
      shell: {finalize}
    - fetch: {{src: /tmp/app.log, dest: "{{{{ working_dir }}}}/", flat: true}}
"""
LINES = {"prepare": 5, "launch": 8, "finalize": 11}
TASKS = {"prepare": "Set up", "launch": "Train", "finalize": "Stop"}


def workflow(**commands):
    return SAVES_ITS_LOG.format(**dict.fromkeys(LINES, "exit 0") | commands)


def start_and_reach(project, phase, *options):
    project.write(workflow(**{phase: "echo under way; sleep 987"}))
    deploy = project.start("deploy", *options)
    eventually(lambda: "cloud.server.1.1 | under way" in deploy.err())
    return deploy


def test_a_failed_task_is_named_and_finalize_outlives_its_own_first_failure(project):
    project.write(workflow(launch="seq 100; echo out of memory >&2; exit 7", finalize="tmux kill-session"))
    errors = project.run("deploy", code=1).stderr
    assert "workflow.yaml:8: error[launch]: task 'Train' failed on cloud.server.1.1: exit code 7" in errors
    assert "  | 100\n  | out of memory" in errors
    assert "  | 50\n" not in errors
    assert "workflow.yaml:11: error[finalize]: task 'Stop' failed" in errors
    assert (project.results / "app.log").read_text() == "kept\n"
    assert project.manifest["status"] == "failed"
    project.assert_destroy_leaves_nothing()


def test_a_failed_prepare_skips_launch_and_destroy_on_fail_frees_the_hosts(project):
    project.write(workflow(prepare="exit 1"))
    project.run("deploy", "--destroy-on-fail", code=1)
    assert [(phase["name"], phase["status"]) for phase in project.manifest["phases"]] == [
        ("provision", "succeeded"),
        ("prepare", "failed"),
        ("finalize", "succeeded"),
        ("destroy", "succeeded"),
    ]
    project.assert_nothing_is_left()


def test_a_failure_in_finalize_alone_fails_the_run(project):
    project.write(workflow(finalize="exit 1"))
    project.run("deploy", "--destroy", code=1)
    assert project.manifest["status"] == "failed"
    assert (project.results / "app.log").exists()
    project.assert_nothing_is_left()


def test_an_unreachable_host_is_named_and_the_others_still_give_their_logs(project):
    project.write(
        """
        - hosts: all
          gather_facts: false
          prepare:
            - shell: hostname > /tmp/app.log
          launch:
            - name: Crash one host
              shell: kill 1; sleep 30
              when: inventory_hostname == 'edge.client.1.1'
          finalize:
            - fetch: {src: /tmp/app.log, dest: "{{ working_dir }}/"}
        """,
        THREE_HOSTS,
    )
    errors = project.run("deploy", code=1).stderr
    assert "workflow.yaml:6: error[launch]: task 'Crash one host' could not reach edge.client.1.1" in errors
    fetched = sorted(path.parents[1].name for path in project.results.glob("*/tmp/app.log"))
    assert fetched == ["cloud.server.1.1", "edge.client.1.2"]
    assert [host["reachable"] for host in project.status()[0]["hosts"]] == [True, False, True]
    assert "edge.client.1.1 is unreachable" in project.run("deploy", code=1).stderr
    project.assert_destroy_leaves_nothing()


@pytest.mark.parametrize("phase", LINES)
def test_ctrl_c_stops_the_task_names_it_and_saves_the_logs(project, phase):
    deploy = start_and_reach(project, phase)
    os.killpg(deploy.pid, signal.SIGINT)
    errors = project.finish(deploy, code=130).stderr
    named = f"workflow.yaml:{LINES[phase]}: error[{phase}]: task '{TASKS[phase]}' was interrupted on cloud"
    assert f"{named}.server.1.1\n  | under way" in errors
    assert (project.results / "app.log").read_text() == "kept\n"
    assert project.manifest["status"] == "interrupted"
    project.on("cloud", "pgrep -x sleep", code=1)
    project.assert_destroy_leaves_nothing()


def test_only_a_person_who_insists_abandons_finalize_and_destroy_still_happens(project):
    project.write(workflow(launch="echo first; sleep 987", finalize="echo second; sleep 987"))
    deploy = project.start("deploy", "--destroy")
    for words in ("| first", "| second", "Ctrl-C again abandons"):
        eventually(lambda words=words: words in deploy.err())
        time.sleep(0.6)
        assert deploy.poll() is None
        for _ in range(3):
            os.killpg(deploy.pid, signal.SIGINT)
            time.sleep(0.05)
    project.finish(deploy, code=130)
    assert not (project.results / "app.log").exists()
    project.assert_nothing_is_left()


@pytest.mark.skipif(os.geteuid(), reason="mounts a small disk, in a namespace of its own")
def test_on_a_full_results_disk_the_hosts_are_kept_for_their_results_and_it_says_so(project):
    project.write(workflow(launch="head -c 3000000 /dev/urandom > /tmp/app.log"))
    script = """
        cp -r scenario written; mount -t tmpfs -o size=1m none scenario; cp written/* scenario
        "$@" deploy --destroy; echo "deploy: $?"
        mount -o remount,size=9m scenario
        "$@" finalize --destroy; wc -c scenario/2*/app.log
    """
    program, project.program = project.program, ["unshare", "--mount", "sh", "-c", script, "sh"]
    done = project.run(*program)
    project.program = program
    assert "deploy: 1" in done.stdout and "3000000 " in done.stdout
    assert "still on the hosts. Mend the cause, and run `e2cfl finalize scenario --destroy`" in done.stderr
    project.assert_nothing_is_left()


@pytest.mark.parametrize("phase", LINES)
def test_after_sigkill_nothing_goes_on_running_tasks(project, phase):
    deploy = start_and_reach(project, phase)
    assert project.runs("launcher")
    deploy.kill()
    project.finish(deploy, code=-signal.SIGKILL)
    eventually(lambda: not project.runs("launcher"), 10)
    assert (project.manifest["status"], project.manifest["finished"]) == ("interrupted", None)
    project.assert_destroy_leaves_nothing()


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_deploy_that_is_stopped_while_hosts_start(project, stop, code):
    project.write(workflow(), THREE_HOSTS.replace("quantity: 2", "quantity: 12"))
    deploy = project.start("deploy")
    eventually(lambda: any(project.state.glob("providers/local/*/unshare.log")))
    os.killpg(deploy.pid, stop)
    project.finish(deploy, code=code)
    assert [(phase["name"], phase["status"]) for phase in project.manifest["phases"]] == [
        ("provision", "interrupted")
    ]
    if stop == signal.SIGINT:
        project.assert_nothing_is_left()
    project.assert_destroy_leaves_nothing()


def test_ctrl_c_during_the_duration_finalizes(project):
    deploy = project.write(workflow()).start("deploy", "--duration", "900", "--destroy")
    eventually(lambda: "Waiting 900 s" in deploy.err())
    os.killpg(deploy.pid, signal.SIGINT)
    project.finish(deploy, code=130)
    assert (project.results / "app.log").exists()
    project.assert_nothing_is_left()


def test_a_task_that_ansible_cannot_load_or_a_wrong_timeout_is_refused_before_any_host_starts(project):
    project.write(workflow().replace("  launch:\n", "  launch:\n    - {shell: a, command: b}\n"))
    assert "workflow.yaml:8:" in project.run("deploy", code=1).stderr
    project.write(workflow()).environment["E2C_REACH_SECONDS"] = "soon"
    assert "E2C_REACH_SECONDS is 'soon'" in project.run("deploy", code=1).stderr
    assert not any(project.scenario.glob("2*"))
    project.assert_nothing_is_left()


@pytest.mark.slow
def test_a_host_that_falls_silent_is_given_up_and_named(project):
    silence = {"shell": "ip link set eth0 down; sleep 987", "when": "_self._id == '2_1_2'"}
    project.write(json.dumps([{"hosts": "all", "launch": [silence]}]), THREE_HOSTS)
    project.environment["E2C_SILENCE_SECONDS"] = "6"
    errors = project.run("deploy", "--destroy", code=1, seconds=55).stderr
    (failure,) = (error for phase in project.manifest["phases"] for error in phase["errors"])
    assert (failure["host"], failure["status"]) == ("edge.client.1.2", "unreachable")
    assert "could not reach edge.client.1.2" in errors
    project.assert_nothing_is_left()
