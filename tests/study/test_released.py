"""A sweep and a checkpoint that the last release writes here and now, from the repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import e2cfl
from tests.study.lab import folder_of, outcome_of
from tests.study.test_on_hosts import federation

pytestmark = pytest.mark.slow
RELEASE = "90c9e2c"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The start of a command line that runs it."""
    done = subprocess.run(
        ["git", "archive", RELEASE, "e2cfl"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if done.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-m", "e2cfl"]


def test_its_trials_stay_done_and_are_marked_and_checked(ledger, released):
    ours, ledger.program = ledger.program, released
    assert "0.1.0" in ledger.run("--version").stdout
    search = {
        "metric": "accuracy",
        "direction": "maximize",
        "trials": 3,
        "ranges": {"run_config.gain": [1, "2e0"]},
    }
    ledger.study(vary={"run_config.broken": [0, 1]}, search=search, simulate={"parallel": 1}).sweep()
    before, ledger.program = ledger.attempts, ours
    (ledger.artifacts / "NOTES.md").write_text("upgraded")
    done = {row["folder"] for row in ledger.rows()}

    study = ledger.call()

    assert len(study.trials) == 4 and {row["failed_clients"] for row in study.trials} == {0, 3}
    kept = [row for row in study.trials if row["folder"] in done]
    assert len(kept) == len({each.parent for each in before})
    assert all(row["server.accuracy"] == 3 * row["run_config.gain"] for row in study.trials)
    assert study.summary[0]["bytes_down_to_target_runs"] == 1

    folder = study.folder / kept[0]["folder"]
    (folder / "flower/checkpoint.zip").unlink()
    (folder / "metrics.jsonl").write_text((folder / "metrics.jsonl").read_text().partition("\n")[0])
    for _ in range(2):
        with pytest.raises(e2cfl.RunFailed, match=kept[0]["trial"]):
            e2cfl.report(study)


def test_its_checkpoint_is_resumed(lab, released):
    ours, lab.program = lab.program, released
    short = folder_of(lab.simulate("--seed=1", "--run-config=rounds=2"))
    lab.program = ours
    resumed = folder_of(lab.run("simulate", "--resume", short, "--run-config=rounds=4"))
    assert outcome_of(resumed)[1] == outcome_of(folder_of(lab.simulate("--seed=1")))[1]


def test_its_checkpoint_from_hosts_is_resumed_only_if_nothing_was_lost(lab, released):
    federation(lab)
    ours, lab.program = lab.program, released
    workflow = lab.scenario / "workflow.yaml"
    workflow.write_text(workflow.read_text().replace("run_config:\n", "run_config:\n      rounds: 2\n"))
    with_table = folder_of(lab.run("deploy", "--destroy", "--seed=1"))
    workflow.write_text(workflow.read_text().replace("rounds: 2", "rounds: 2\n      strategy: avg"))
    plain = folder_of(lab.run("deploy", "--destroy", "--seed=1"))
    lab.program = ours

    def resume(folder, code):
        options = f"--python={lab.python}", "--run-config=rounds=6"
        return lab.run("simulate", "--resume", folder, "--resume-anyway", *options, code=code).stderr

    assert "by ids that are gone" in resume(with_table, 1)
    assert "did not save on hosts" in resume(plain, 1)
    source = lab.artifacts / "drift.py"
    source.write_text(source.read_text().replace('context.state.setdefault("own", ', "("))
    assert "Resuming after round 2" in resume(plain, 0)
