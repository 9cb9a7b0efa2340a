"""Trials on local hosts, and the results folders that they leave."""

import json
from pathlib import Path

import pytest

import e2cfl
from tests.e2e.project import Project

WORKFLOW = """
- hosts: cloud
  gather_facts: false
  prepare:
    - raw: echo prepare >> /tmp/runs
  launch:
    - raw: echo {{ app_conf | default('launch') }} >> /tmp/runs; test {{ app_conf | default('x') }} != bad
  finalize:
    - fetch: {src: /tmp/runs, dest: "{{ working_dir }}/", flat: true}
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).write(WORKFLOW)
    yield project
    project.close()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_a_launch_after_a_finished_run_starts_a_folder_of_its_own(project):
    first = Path(project.run("deploy").stdout.strip())
    before = contents(first)
    project.write(WORKFLOW.replace("!= bad", "= bad"))
    second = Path(project.run("workflow", "launch", "--finalize", code=1).stdout.strip())

    assert contents(first) == before and manifest_of(first)["status"] == "succeeded"
    manifest = manifest_of(second)
    assert (manifest["status"], manifest["continues"]) == ("failed", first.name)
    assert [phase["name"] for phase in manifest["phases"]] == ["launch", "finalize"]
    assert manifest["hosts"] == manifest_of(first)["hosts"]
    assert (second / "runs").read_text() == "prepare\nlaunch\nlaunch\n"
    assert " = bad" in (second / "inputs/workflow.yaml").read_text()


def test_a_run_by_single_phases_takes_more_app_confs_and_survives_a_failed_second_fetch(project):
    first = project.run("layers-services").stdout
    for name in "ab":
        assert project.run("workflow", "launch", "--app_conf", name, "--finalize").stdout == first
    assert [trial["overrides"] for trial in project.manifest["trials"]] == [
        {"app_conf": name} for name in "ab"
    ]

    project.on("cloud", "rm /tmp/runs")
    again = project.run("finalize", code=1)
    assert again.stdout == first and "succeeded before this command, which did not" in again.stderr
    assert (project.manifest["status"], project.manifest["phases"][-1]["status"]) == ("succeeded", "failed")
    assert project.run("workflow", "launch", "--app_conf", "a").stdout != first


def test_a_failure_is_raised_with_its_run_once_the_hosts_are_freed(project, monkeypatch, capfd):
    monkeypatch.setenv("E2C_STATE_DIR", str(project.state))

    with pytest.raises(e2cfl.RunFailed, match="exit code 1") as raised:
        e2cfl.deploy(project.scenario, project.artifacts, app_conf=["a", "bad", "b"], report=False)

    run = raised.value.result
    assert run.status == "failed" and (run.folder / "bad/runs").read_text().split() == ["prepare", "a", "bad"]
    assert not list(project.state.glob("deployments/*/")) and capfd.readouterr() == ("", "")
