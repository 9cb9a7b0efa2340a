"""A results folder rebuilds its run."""

import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest

from tests.study.lab import folder_of, manifest_of, outcome_of
from tests.test_credentials import PEM

pytestmark = pytest.mark.slow

HELPER = """
project = {name = "helper", version = "1"}
build-system = {requires = ["hatchling"], build-backend = "hatchling.build"}
"""


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def test_it_gives_the_same_model_once_the_app_and_its_own_dependency_are_gone(lab):
    (lab.folder / "helper").mkdir()
    (lab.folder / "helper/pyproject.toml").write_text(HELPER)
    (lab.folder / "helper/helper.py").write_text("SHIFT = 0.25")
    project, source = lab.artifacts / "pyproject.toml", lab.artifacts / "drift.py"
    text = project.read_text().replace('1.42.0"', '1.42.0", "helper"')
    project.write_text(text + '[tool.uv.sources]\nhelper = {path = "../helper"}\n')
    uses = (
        "import helper\nGOAL += helper.SHIFT + Path(__file__).with_name('large data.bin').read_bytes()[-1]\n"
    )
    source.write_text(source.read_text() + uses)
    (lab.artifacts / "large data.bin").write_bytes(bytes(6 * 10**6) + b"\2")
    (lab.artifacts / ".env").write_text("KEY=not for publishing")
    (lab.artifacts / "deploy").write_text(PEM)
    (lab.artifacts / "db.yaml").write_text("password: s3cr3t-w0rd")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(lab.artifacts, *arguments)
    commit = git(lab.artifacts, "rev-parse", "HEAD")
    (lab.artifacts / "goal.txt").write_text("2")
    first = folder_of(lab.run("simulate", "artifacts", "--clients=5", "--seed=9", "--run-config=lr=0.3"))
    (lab.folder / "store").mkdir()
    shutil.move(lab.artifacts / "large data.bin", lab.folder / "store")
    for name in ("artifacts", "helper"):
        shutil.rmtree(lab.folder / name)
    first = first.rename(lab.folder / "published")

    assert "only the hash of large data.bin" in lab.run("rerun", first, code=1).stderr
    done = lab.run("rerun", first, "--data", "store", "-o", "again")

    assert outcome_of(folder_of(done)) == outcome_of(first) and folder_of(done).parent.name == "again"
    assert "Every metric is the same in all 4 rounds" in done.stderr
    assert re.search(r"The same, byte for byte: .*model.npy", done.stderr)
    assert "db.yaml held a secret" in done.stderr and "deploy may hold secrets" in done.stderr
    manifest = manifest_of(first)
    assert manifest["git"] == {"commit": commit, "dirty": True}
    assert manifest["simulation"]["hardware"]["cpus"] >= 1
    assert sorted(file.name for file in first.glob("inputs/artifacts/*")) == [
        "db.yaml",
        "drift.py",
        "goal.txt",
        "pyproject.toml",
    ]

    graph = {
        each["@id"]: each for each in json.loads((first / "ro-crate-metadata.json").read_text())["@graph"]
    }
    parts = [each["@id"] for each in graph["./"]["hasPart"]]
    assert {"model.npy", "inputs/artifacts/drift.py"} <= {*parts}
    assert all((first / unquote(each)).exists() for each in parts)
    assert all(each["@id"] in graph for key in ("object", "result") for each in graph["#run"][key])


def test_it_says_how_a_run_with_no_seed_differs(lab):
    told = lab.run("rerun", folder_of(lab.simulate())).stderr
    # Which client is the last is left to chance.
    assert re.search(r"Files that differ: .*model.npy", told)
    assert "server.distance ended at" in told and "no seed" in told
