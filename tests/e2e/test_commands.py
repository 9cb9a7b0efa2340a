"""Commands that need no host."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2cfl.cli.commands import COMMANDS
from e2cfl.project_templates import TEMPLATES
from tests.e2e.project import ONE_HOST

CHECKOUT = Path(__file__).parents[2]
THIRD_PARTY = """
from e2cfl.providers.base import Provider, ProviderSettings

class Settings(ProviderSettings):
    rack: str

class LabProvider(Provider):
    settings_model = Settings
    create = discover = release = None

    def describe(self, machine):
        return f"rack-{self.settings.rack}"
"""


def test_init_writes_the_repositorys_quickstart_and_overwrites_nothing(project):
    project.run("init", "x")
    made = project.folder / "x"
    assert (
        (made / "scenario/workflow.yaml")
        .read_text()
        .endswith((CHECKOUT / "scenarios/quickstart/workflow.yaml").read_text())
    )
    (made / "artifacts/pyproject.toml").write_text("mine")
    assert "nothing was written" in project.run("init", "x", code=1).stderr
    assert (made / "artifacts/pyproject.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("template", "providers", "uses_torch"),
    [
        ("numpy", {"local"}, False),
        ("pytorch", {"local"}, True),
        ("baselines", {"local"}, True),
        ("g5k-scaleway", {"g5k", "scalewayinstances"}, True),
    ],
)
def test_each_template_is_a_valid_project(project, template, providers, uses_torch):
    project.run("init", "--template", template)
    project.run("validate", "--strict")
    plan = json.loads(project.run("plan", "--offline", "--json").stdout)
    assert {each["provider"] for each in plan["machines"]} == providers
    assert ("torch" in (project.artifacts / "pyproject.toml").read_text()) == uses_torch


@pytest.mark.slow
def test_a_wheel_writes_the_same_projects_as_the_checkout(project):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "-o", project.folder, CHECKOUT], check=True, timeout=240
    )
    [wheel] = project.folder.glob("*.whl")
    shutil.unpack_archive(wheel, project.folder / "site", "zip")
    # It shows that the wheel's files are the ones that are read.
    marked = project.folder / "site/e2cfl/bundled/.e2c_env.example"
    marked.write_text(marked.read_text() + "# wheel\n")

    def written(name, template):
        top = project.folder / name / template
        project.run("init", top, "-t", template)
        return {str(file.relative_to(top)): file.read_text() for file in top.rglob("*") if file.is_file()}

    expected = {template: written("checkout", template) for template in TEMPLATES}
    project.environment["PYTHONPATH"] = str(project.folder / "site")
    for template, files in expected.items():
        assert written("wheel", template) == files | {".e2c_env": files[".e2c_env"] + "# wheel\n"}


def test_git_ignores_a_new_projects_results_and_the_users_own_rules_stay(project):
    project.run("init", "x")
    made = project.folder / "x"
    for parent in (made, made / "scenario"):
        (parent / "20310101-120000").mkdir()
        (parent / "20310101-120000/manifest.json").touch()
    subprocess.run(["git", "init", "-q", made], check=True)
    untracked = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=made, text=True)
    assert "workflow.yaml" in untracked and "manifest.json" not in untracked

    (project.folder / "y").mkdir()
    (project.folder / "y/.gitignore").write_text("mine\n")
    project.run("init", "y")
    assert (project.folder / "y/.gitignore").read_text() == "mine\n"


def test_render_needs_no_machine_and_finds_its_folders_through_the_env_file(project):
    project.run("init", "x")
    written = project.run("render", "x", "--output", "out").stdout.split()
    assert written == [f"out/{name}.yml" for name in ("inventory", "prepare", "launch", "finalize")]
    assert f"artifacts_dir: {project.folder}/x/artifacts" in (project.folder / "out/prepare.yml").read_text()
    check = [Path(sys.executable).with_name("ansible-playbook"), "--syntax-check", "-i", *written]
    subprocess.run(check, cwd=project.folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert not project.state.exists()


def test_a_third_partys_provider_is_found_by_its_entry_point(project):
    project.write(layers=ONE_HOST.replace("local: {egress: false}", "campus: {rack: 7}"))
    assert "no provider named 'campus'" in project.run("plan", code=1).stderr
    metadata = project.folder / "site" / "lab-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[e2cfl.providers]\ncampus = lab:LabProvider\n")
    (metadata.parent / "lab.py").write_text(THIRD_PARTY)
    project.environment["PYTHONPATH"] = str(metadata.parent)
    assert "rack-7" in project.run("plan").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_in_the_manual(name):
    assert f"`{name}" in (CHECKOUT / "docs/commands.md").read_text()


def test_completion_offers_commands_and_options(project):
    assert "complete -o nosort" in project.run("completion", "bash").stdout
    for words, offered in (
        ("e2cfl de", "plain,deploy\nplain,destroy\n"),
        ("e2cfl deploy --lo", "plain,--local\n"),
    ):
        project.environment |= {
            "_E2CFL_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert project.run().stdout == offered


def test_edit_opens_the_chosen_file(project):
    project.write().environment["VISUAL"] = "sed -i s/.*/edited/"
    project.run("edit", input="3\n")
    assert (project.scenario / "workflow.yaml").read_text() == "edited"


def test_wrong_usage_exits_2_and_a_missing_thing_1(project):
    assert "Did you mean 'deploy'" in project.run("deplyo", code=2).stderr
    project.run("deploy", "--app_conf", "../up", code=2)
    assert "no results folder" in project.run("get-output-dir", code=1).stderr
    assert "layers_services.yaml" in project.run("deploy", code=1).stderr
