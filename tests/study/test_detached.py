"""Runs that go on in the background of this machine, and watching them."""

import json
import os
import signal

import pytest

import e2cfl
from e2cfl.study.shared_folder import SharedClaims
from tests.e2e.project import eventually
from tests.study.lab import folder_of


def status_of(lab, *folder):
    return json.loads(lab.run("status", *folder, "--json").stdout)


@pytest.mark.slow
def test_a_detached_sweep_outlives_its_terminal_and_is_never_called_running_once_dead(ledger):
    keys = {"clients": 1, "seeds": list(range(8)), "fixed": {"run_config.pause": 0.7}}
    started = ledger.study(**keys, on_finish="echo $E2CFL_STATE >>finished").start(
        "sweep", "study.yaml", "--detach"
    )
    assert "must stay on" in ledger.finish(started).stderr
    (process,) = [each for each in ledger.processes() if "in_background" in " ".join(each.cmdline())]
    assert os.getsid(process.pid) not in (started.pid, os.getsid(0)) and not process.terminal()

    eventually(
        lambda: (ledger.output / "table.csv").exists() and status_of(ledger, ledger.output)["trials_done"]
    )
    page, now = (ledger.output / "report.html").read_text(), status_of(ledger)["runs"][0]
    assert 'http-equiv="refresh"' in page and "unfinished" in page and len(ledger.rows()) == 8
    assert now["state"] == "running" and now["trials_done"] + now["trials_left"] == 8
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not ledger.processes())
    assert status_of(ledger, ledger.output)["state"] == "interrupted"
    ledger.run("wait", ledger.output, code=130)

    ledger.sweep("--detach")
    assert "8/8" in ledger.run("logs", ledger.output, "--follow", "-n", 100).stdout
    ledger.run("wait", ledger.output)
    assert (
        ledger.rows("table.csv")[0]["mean"] == "6.5"
        and (ledger.folder / "finished").read_text() == "succeeded\n"
    )
    assert "refresh" not in (ledger.output / "report.html").read_text()


@pytest.mark.slow
def test_a_detached_simulation_can_be_stopped_and_ends_with_its_own_exit_code(ledger):
    keywords = {"clients": 1, "python": ledger.python, "detach": True, "report": False}
    with pytest.raises(e2cfl.E2cflError, match="no program"):
        e2cfl.simulate("artifacts", **keywords | {"python": "nowhere"})

    run = e2cfl.simulate("artifacts", run_config={"pause": 0.2, "rounds": 1000}, **keywords)
    eventually(lambda: (e2cfl.status(run).seconds_left or 0) > 100)
    with pytest.raises(e2cfl.E2cflError, match="still running"):
        e2cfl.wait(run, timeout=1)
    assert e2cfl.stop(run).state == "interrupted" and e2cfl.load(run.folder).rounds

    failing = folder_of(ledger.simulate("--detach", "--run-config=broken=4"))
    assert "LookupError" in ledger.run("wait", failing, code=1).stderr


def test_a_claim_passes_on_only_once_its_job_is_gone(tmp_path):
    gone = set()
    first, second = (SharedClaims(tmp_path, job, job, gone.__contains__) for job in "12")
    assert [each.ask_for(key).is_granted for key in "ab" for each in (first, second)] == [True, False] * 2
    first.began("a", tmp_path / "cut-short")
    first.ended("b", tmp_path / "whole")

    gone.add("1")
    taken, done = second.ask_for("a"), second.ask_for("b")
    assert (taken.is_granted, taken.folder.name) == (True, "cut-short")
    assert (done.is_granted, done.has_ended, done.folder.name) == (False, True, "whole")
