import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from e2cfl.cli.main import cli
from tests.checks.samples import FILES, files_of, write

ROOT = Path(__file__).parents[2]
WRONG = FILES | {"workflow.yaml": "- hosts: edge.clinet.*\n"}
COPIES = files_of({"tasks": "- copy: {src: '{{ working_dir }}/a.py', dest: /tmp}"})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))


def e2cfl(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), auto_envvar_prefix="E2C")


def codes(*arguments):
    return [problem["code"] for problem in json.loads(e2cfl(*arguments, "--format", "json").stdout)]


def test_an_error_says_where_what_and_what_to_do(tmp_path):
    result = e2cfl("validate", write(tmp_path / "bad", WRONG), write(tmp_path / "good", FILES))
    assert result.exit_code == 1
    assert result.stdout == (
        "bad/workflow.yaml:1:10: error[no-such-host]: 'edge.clinet.*' matches no host\n"
        "  did you mean 'edge.client.*'? Hosts: cloud.server.1.1, edge.client.1.1, edge.client.1.2\n"
    )
    assert result.stderr == "2 scenarios checked: 1 error, no warnings\n"


def test_warnings_fail_only_if_strict(tmp_path):
    write(tmp_path, COPIES)
    assert [e2cfl("validate", "--artifacts", ".", *flag).exit_code for flag in ([], ["--strict"])] == [0, 1]
    assert e2cfl("validate", "--strict").exit_code == 0


def test_json(tmp_path):
    write(tmp_path / "bad", WRONG)
    first, second = json.loads(e2cfl("validate", "bad", "absent", "--format", "json").stdout)
    assert first.pop("message").startswith("'edge.clinet.*' matches no host; did you mean")
    assert first == {
        "file": "bad/workflow.yaml",
        "line": 1,
        "column": 10,
        "severity": "error",
        "code": "no-such-host",
    }
    assert (second["file"], second["code"]) == ("absent", "missing-file")
    assert codes("validate", write(tmp_path / "good", FILES)) == []


def test_github_annotations_are_escaped(tmp_path):
    (line,) = e2cfl("validate", write(tmp_path / "a,b", WRONG), "--format", "github").stdout.splitlines()
    assert line.startswith(
        "::error file=a%2Cb/workflow.yaml,line=1,col=10,title=no-such-host::'edge.clinet.*'"
    )
    assert "matches no host%0Adid you mean" in line


def test_each_scenario_has_its_own_artifacts(tmp_path):
    write(tmp_path / "one", COPIES | {".e2c_env": "E2C_ARTIFACTS_DIR=app", "app/a.py": ""})
    write(tmp_path / "two", COPIES | {".e2c_env": "E2C_ARTIFACTS_DIR=."})
    assert e2cfl("validate", "one", "two").stdout.startswith(
        "two/workflow.yaml:7:19: warning[missing-path]: two/a.py"
    )
    assert codes("validate", "one", "two", "--artifacts", "one/app") == []


def test_the_pre_commit_hook_checks_each_scenario_once(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    write(
        tmp_path,
        {f"bad/{name}": text for name, text in WRONG.items()} | {"k8s/network.yaml": "a: b", "a.yaml": ""},
    )
    staged = [str(file) for file in Path().rglob("*.yaml") if re.search(hook["files"], str(file))]
    assert len(staged) == 3
    assert codes(*hook["entry"].split()[1:], *staged) == ["no-such-host"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["check-configuration", "."], ["no-such-host"]),
        (["check-configuration", ".", "-c", "layers-services"], []),
        (["check-configuration", "--command", "workflow", "."], ["no-such-host"]),
        (["check-configuration", "-c", "network", "--app_conf", "."], ["missing-file"]),
        (["check-configuration", "-c", "network", "-a", "."], ["missing-file"]),
    ],
)
def test_e2clabs_options(tmp_path, arguments, expected):
    write(tmp_path, WRONG)
    assert codes(*arguments) == expected


def test_app_confs_are_checked_by_name(tmp_path):
    write(tmp_path, FILES | {"workflow_env.yaml": "short: {}"})
    assert codes("validate", ".", "--app_conf", "short,long") == ["no-such-app-conf"]


def test_the_quickstart_has_no_problem_here_or_after_init():
    assert e2cfl("init", "new").exit_code == 0
    assert codes("validate", ROOT / "scenarios" / "quickstart", "new") == []


def test_the_tutorial_has_no_error(shared_data):
    tutorial = shared_data / "tutorial" / "scaleway_g5k"
    assert e2cfl("validate", tutorial).exit_code == 0
    assert codes("validate", tutorial, "--artifacts", ".") == []


def test_it_runs_no_plugin_writes_nothing_and_imports_nothing_heavy(tmp_path):
    write(tmp_path, FILES | {"services/Server.py": "open('ran', 'w')"})
    before = sorted(tmp_path.rglob("*"))
    command = [sys.executable, "-X", "importtime", "-m", "e2cfl", "validate", "--strict"]
    environment = {"HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"ansible", "enoslib", "scaleway", "requests", "rich", "cryptography", "filelock"}
    assert sorted(tmp_path.rglob("*")) == before
