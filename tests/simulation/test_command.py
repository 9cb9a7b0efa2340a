import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from e2cfl.cli.main import cli
from tests.simulation.probing import Probe


@pytest.mark.parametrize(
    ("options", "edit", "code", "expected"),
    [
        (["--clients=0"], None, 2, "from 1 to 1,000,000"),
        (["--workers=2", "--workers-per-gpu=2"], None, 2, "one of the two"),
        (["--workers-per-gpu=many"], None, 2, "auto, or one from"),
        (["--worker-memory=4"], None, 2, "like 500MB or 4GB"),
        (["--gpus=0,0"], None, 2, "with each once"),
        (["--address=head:6379", "--engine=local"], None, 2, "needs the engine `ray`"),
        (["--run-config=round=3"], None, 1, "no setting 'round'\n  did you mean 'rounds'?"),
        (["--run-config=rounds"], None, 1, "'rounds' is not key=value"),
        (["--run-config=name='open"], None, 1, "No closing quotation"),
        (["--run-config=absent.toml"], None, 1, "absent.toml"),
        (["--python=absent"], None, 1, "--python: absent is no program"),
        ([f"--python={sys.executable}", "--output=/dev/null/x"], None, 1, "--output: cannot make"),
        ([], ("clientapp", "client"), 1, "`clientapp` in [tool.flwr.app.components] is missing"),
        ([], ("probe:server", "probe"), 1, "`serverapp` in [tool.flwr.app.components] is 'probe'"),
        ([], ("[project]", "[project"), 1, "pyproject.toml is wrong"),
        ([], ("flwr>=1.25", "flwr<1.13"), 1, "too old for simulate"),
        (["--flwr=1.12"], None, 1, "Flower 1.12 is too old"),
        (["--flwr=latest"], None, 2, "like 1.36"),
        (["--flwr=1.36", "--python=python"], None, 2, "one of the two"),
        (["--quorum=half"], None, 2, "or 'all'"),
        (["--run-config=rounds=many"], None, 1, "'rounds' is 'many'; write it like 2"),
        ([], ("name = ", "requires-python = '<3.10'\nname = "), 1, "needs Python <3.10"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(tmp_path, monkeypatch, options, edit, code, expected):
    monkeypatch.chdir(tmp_path)
    file = Probe(tmp_path, None).app / "pyproject.toml"
    file.write_text(file.read_text().replace(*edit or ("", ""), 1))

    result = CliRunner().invoke(cli, ["simulate", "app", "--clients=2", *options])

    assert (result.exit_code, result.stdout) == (code, "")
    assert expected in result.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["app"]


@pytest.mark.parametrize(
    ("python", "options", "expected"),
    [
        (sys.executable, [], "has no Flower"),
        ("false", [], "exited with 1"),
    ],
)
def test_what_only_the_apps_python_can_tell(tmp_path, python, options, expected):
    run = Probe(tmp_path, python).run("--clients=2", *options, code=1)

    assert expected in run.told and "Traceback" not in run.told


def test_the_app_is_by_default_the_projects_artifacts(tmp_path):
    app = Probe(tmp_path, None).app
    (tmp_path / ".e2c_env").write_text("E2C_ARTIFACTS_DIR=app\n")
    command = [sys.executable, "-m", "e2cfl", "simulate", "--clients=2", "--python=false", "-o", "runs"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)

    (manifest,) = tmp_path.glob("runs/*/manifest.json")
    assert json.loads(manifest.read_text())["artifacts_dir"] == str(app)


def test_results_stay_out_of_the_apps_folder(tmp_path):
    probe = Probe(tmp_path, sys.executable)

    assert probe.start("--clients=2", cwd=probe.app).finish(1).folder.parent == tmp_path


@pytest.mark.slow
def test_the_app_chooses_its_flower_and_its_clients_and_its_environment_is_made_once(tmp_path):
    probe = Probe(tmp_path, None).add(
        "from importlib.util import find_spec\ndef act(*_): assert not find_spec('ray')"
    )
    file = probe.app / "pyproject.toml"
    counts = "default = 'b'\na.options.num-supernodes = 9\nb.options.num-supernodes = 3"
    text = file.read_text().replace("flwr>=1.25", "flwr[simulation]>=1.20,<1.26")
    file.write_text(f"{text}[tool.flwr.federations]\n{counts}")

    _, second = (probe.run() for _ in range(2))

    assert "Installing" not in second.told and len(second.replies) == 6 and not second.errors
    assert second.manifest["simulation"]["flower"] == "1.25.0"
    assert 'name = "flwr"\nversion = "1.25.0"' in (second.folder / "flower/pylock.toml").read_text()


@pytest.mark.slow
def test_an_app_that_needs_an_older_flower_is_offered_its_lower_bound(tmp_path):
    probe = Probe(tmp_path, None).add("from flwr.common.inflatable_utils import pull_objects")

    told = probe.run("--clients=1", code=1).told
    assert "does not import on Flower" in told and "Try its lower bound: --flwr 1.25" in told
    assert probe.run("--clients=1", "--flwr=1.25").manifest["simulation"]["flower"] == "1.25.0"


def test_an_environment_that_cannot_be_made(tmp_path):
    run = Probe(tmp_path, None).run("--clients=1", code=1, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path))

    assert "flwr was not found" in run.told and "name a Python that has them" in run.told
