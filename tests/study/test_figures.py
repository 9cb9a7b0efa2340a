"""What a table says of failed replies, traffic, directions and damage."""

import pytest

import e2cfl
from e2cfl.results.direction import is_minimized


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("accuracy val_acc top-1-accuracy macro_f1 roc_auc_score accuracy[2]", False),
        ("loss test_err nll cross_entropy_loss Error-Rate", True),
        ("score attack_accuracy loss_reduction neg_loss accuracy_loss distance", None),
    ],
)
def test_a_direction_is_known_or_left_open(names, expected):
    assert {is_minimized(name) for name in names.split()} == {expected}


@pytest.mark.slow
def test_failed_replies_fail_a_trial_or_mark_it_everywhere(ledger):
    ledger.study(vary={"run_config.broken": [0, 1, 2, 3, 4]}, fixed={"run_config.evaluates": True}, target=2)

    with pytest.raises(e2cfl.RunFailed, match="Most train replies were errors: 9 of 12") as raised:
        ledger.call(paper=True)

    study = raised.value.result
    assert [(row["status"], row["failed_clients"]) for row in study.trials] == [
        ("succeeded", 0),
        ("succeeded", 3),
        ("succeeded", 6),
        ("failed", 9),
        ("failed", 4),
    ]
    assert [row["accuracy"] for row in ledger.rows("report-files/table.csv")] == [
        "3.00",
        "3.00†",
        "3.00†",
        "",
        "",
    ]
    latex = (study.folder / "paper/table.tex").read_text()
    assert latex.count(r"$3.00$\textsuperscript{\dag}") == 2 and "3 of 24" in latex
    assert "broken=1†" in (study.folder / "report.html").read_text()
    # Two rounds. A client gets a model and the round's number, and returns it with its count.
    traffic = [
        (row["bytes_down_to_target_mean"], row["bytes_up_to_target_mean"]) for row in study.summary[:2]
    ]
    assert traffic == [(8 * 1008, 8 * 1008), (8 * 1008, 6 * 1008)]
    assert study.rounds[0]["evaluate_bytes_down"] == 4 * 1008

    ledger.study(fixed={"run_config.broken": 3}, simulate={"python": str(ledger.python), "quorum": 1})
    assert ledger.call().trials[0]["failed_clients"] == 9
    assert "9 of 12" in (study.folder / "paper/table.tex").read_text()


@pytest.mark.slow
def test_a_report_names_damage_and_never_averages_the_lucky_seeds(ledger):
    study = ledger.study(clients=1, seeds=[0, 1], vary={"run_config.gain": [1, 2]}, target=4).call()
    assert [row["Rounds to 4"] for row in ledger.rows("report-files/table.csv")] == [
        "reached by 1 of 2",
        "2.00 ± 0.00",
    ]
    with pytest.raises(e2cfl.E2cflError, match="which way score is better"):
        e2cfl.report(study, metric="score", target=-2)
    e2cfl.report(study, metric="score", target=-2, direction="minimize")
    assert [row["rounds_to_target_mean"] for row in ledger.rows("report-files/summary.csv")] == ["1.5", "1"]

    files = [study.folder / row["folder"] / "metrics.jsonl" for row in study.trials]
    files[0].write_bytes(files[0].read_bytes().replace(b"\n", b"\r\n"))
    files[1].write_text(files[1].read_text().partition("\n")[0])

    assert (
        "gain-1.0_seed-1: metrics.jsonl is damaged: it has 1 of 3"
        in ledger.run("report", study.folder, code=1).stderr
    )
    assert [row["status"] for row in ledger.rows()] == ["succeeded", "damaged", "succeeded", "succeeded"]
    assert ledger.rows("report-files/table.csv")[0]["Runs"] == "1 (1 damaged)"


@pytest.mark.slow
def test_no_reply_is_lost_to_a_dead_worker_or_to_the_wait_for_one(ledger, monkeypatch):
    (crash := ledger.folder / "crash").touch()
    monkeypatch.setenv("CRASH_ONCE", str(crash))
    config = {"rounds": 1, "pause": 0.2, "deadline": 1.0}

    run = e2cfl.simulate(
        ledger.artifacts, clients=8, workers=1, python=ledger.python, run_config=config, report=False
    )

    assert not crash.exists() and (run.rounds[0]["answered"], run.rounds[0]["failed_clients"]) == (8, 0)
