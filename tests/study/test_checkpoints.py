"""A simulation that is killed and resumed ends as one that was left alone."""

import shutil

import pytest

from e2cfl.flower.checkpoints import checkpoint_in, index_of
from e2cfl.results.run import read_runs
from tests.e2e.flower import test_releases
from tests.e2e.project import eventually
from tests.study.lab import figures_of, folder_of, manifest_of, outcome_of

pytestmark = pytest.mark.slow


def killed_in_round_three(lab, *options):
    lab.environment["GATE"] = str(lab.folder / "closed")
    process = lab.start_simulation("-o", "killed", *options)

    def has_two_rounds():
        files = [
            *filter(
                None, map(checkpoint_in, (each.parent for each in lab.folder.glob("killed/*/manifest.json")))
            )
        ]
        return process.poll() is not None or (files and index_of(files[0])["round"] == 2)

    eventually(has_two_rounds)
    process.kill()
    assert process.wait() == -9, process.err()
    eventually(lambda: not lab.processes())
    del lab.environment["GATE"]
    return next(lab.folder.glob("killed/*"))


@pytest.mark.parametrize(("strategy", "every"), [("adam", 1), ("own", 2), ("private", 1)])
def test_it_gives_the_same_bits(lab, strategy, every):
    options = "--seed=5", f"--run-config=strategy={strategy} rounds=5 every={every}"
    whole, killed = folder_of(lab.simulate(*options)), killed_in_round_three(lab, *options)

    done = lab.run("simulate", "--resume", killed, "--workers=1")

    resumed = folder_of(done)
    assert outcome_of(resumed) == outcome_of(whole) and len(figures_of(whole)) == 5
    assert "Resuming after round 2\n" in done.stderr and "Round 2 took" not in done.stderr
    assert manifest_of(resumed)["trials"][0]["resumes"] == str(killed)
    (training,) = read_runs([resumed])[0].trainings
    third = training.rounds[2]
    assert training.elapsed(third) == pytest.approx(
        training.elapsed(training.rounds[1]) + third.seconds, abs=1e-3
    )


def test_a_finished_run_goes_on_for_more_rounds_and_never_starts_again_unasked(lab):
    short, long = (folder_of(lab.simulate("--seed=1", f"--run-config=rounds={n}")) for n in (2, 4))
    extended = folder_of(lab.run("simulate", "--resume", short, "--run-config=rounds=4"))
    assert outcome_of(extended)[1] == outcome_of(long)[1]
    assert outcome_of(folder_of(lab.run("simulate", "--resume", long))) == outcome_of(long)

    assert (
        "at least as many rounds"
        in lab.run("simulate", "--resume", long, "--run-config=rounds=3", code=1).stderr
    )
    assert "is of 4 clients" in lab.run("simulate", "--resume", long, "--clients=5", code=1).stderr
    checkpoint_in(short).write_bytes(b"PK")
    assert "is damaged" in lab.run("simulate", "--resume", short, code=1).stderr
    checkpoint_in(short).unlink()
    assert "holds no checkpoint" in lab.run("simulate", "--resume", short, code=1).stderr


def test_a_legacy_strategy_on_the_oldest_release(lab):
    app = shutil.copytree(test_releases.APP, lab.folder / "legacy")
    source = app / "src/regression/__init__.py"
    text = source.read_text().replace("import FedAvg", "import FedAdam as FedAvg")
    text = text.replace("strategy=strategy", "strategy=checkpointed(strategy)").replace(
        "rounds=2", "rounds=3"
    )
    source.write_text(f"from e2cfl_runtime.checkpoints import checkpointed\n{text}")
    whole = folder_of(lab.run("simulate", app, "--clients=3", "--flwr=1.13", "--seed=0"))

    done = lab.run("simulate", "--resume", whole)

    assert "Resuming after round 2" in done.stderr
    assert outcome_of(folder_of(done)) == outcome_of(whole)
