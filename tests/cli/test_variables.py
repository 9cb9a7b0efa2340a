"""No `E2C_` variable is ignored without a word."""

import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from e2cfl.cli.main import cli
from tests.checks.samples import FILES, write

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {f"s/{name}": text for name, text in FILES.items()}))
    monkeypatch.setattr(os, "environ", dict(os.environ))


def e2cfl(*arguments):
    result = CliRunner().invoke(cli, arguments, auto_envvar_prefix="E2C")
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("E2C_WALTIME", "did you mean 'E2C_WALLTIME'?"),
        ("e2c_walltime", "did you mean 'E2C_WALLTIME'?"),
        ("E2C_DEPLOY_DESTROI", "did you mean 'E2C_DEPLOY_DESTROY'?"),
        ("E2C_DESTROY", "did you mean 'E2C_DEPLOY_DESTROY'?"),
        ("E2C_MONITORING_DATA", "the names in a results folder are fixed"),
        ("E2C_COLOUR", "remove it"),
    ],
)
@pytest.mark.parametrize("place", ["environment", ".e2c_env", "s/.e2c_env"])
def test_one_that_nothing_reads_is_named_once(name, hint, place):
    if place == "environment":
        os.environ[name] = "1"
    else:
        Path(place).write_text(f"{name}=1\n")
    for command in (["validate", "s"], ["plan", "s", "--offline"]):
        shown = e2cfl(*command).output
        assert (shown.count("nothing reads"), name in shown, hint in shown) == (1, True, True)


def test_validate_places_it_in_its_file():
    Path("s/.e2c_env").write_text("HF_TOKEN=a\nE2C_WALTIME=1\nE2C_ARTIFACT_DIR=.\n")
    found = json.loads(e2cfl("validate", "s", "--format", "json").stdout)
    assert sorted((each["file"], each["line"]) for each in found) == [("s/.e2c_env", 2), ("s/.e2c_env", 3)]


def test_all_that_the_code_and_the_docs_name_are_known():
    files = [*(ROOT / "e2cfl").rglob("*.py"), *(ROOT / "docs").rglob("*.md"), ROOT / "README.md"]
    names = {name for file in files for name in re.findall(r"\bE2C_\w*[A-Z0-9]\b", file.read_text())}
    names |= {"E2C_SERVICES_ADD_LINK", "E2C_CHECK_CONFIGURATION_COMMAND", "E2C_LAYERS_SERVICES_LOCAL"}
    os.environ.update(dict.fromkeys(names - os.environ.keys(), "1"))
    shown = e2cfl("completion", "bash").stderr
    assert re.findall(r"E2C_\w+(?=\n  (?!E2Clab does))", shown) == []
