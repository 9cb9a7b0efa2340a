"""e2cfl from Python."""

import asyncio
import os
import signal
import threading

import matplotlib
import numpy as np
import pytest

import e2cfl
from tests.e2e.project import eventually


def test_mistakes_are_raised(ledger):
    for keywords, words in [
        ({"clients": 0}, "from 1 to"),
        ({"clients": 2, "seed": 1.5}, "whole number"),
        ({"clients": 2, "wokers": 2}, "unknown key 'wokers'"),
        ({"clients": 2, "run_config": {"gian": 1}}, "no setting 'gian'"),
    ]:
        with pytest.raises(e2cfl.E2cflError, match=words):
            e2cfl.simulate(ledger.artifacts, **keywords)
    ledger.study(vary={"run_config.gian": 1})
    assert [each.code for each in e2cfl.validate("study.yaml", check=False)] == ["unknown-key"]
    with pytest.raises(e2cfl.E2cflError, match="did you mean 'gain'"):
        e2cfl.validate("study.yaml")


@pytest.mark.slow
def test_it_runs_in_an_event_loop_quietly_and_leaves_the_process_as_it_was(ledger, capfd, monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "font.size", 31)
    (ledger.folder / ".e2c_env").write_text("OF_THE_STUDY=1")
    handler = signal.getsignal(signal.SIGINT)

    async def cell():
        run = e2cfl.simulate("artifacts", clients=np.int64(2), run_config={"gain": np.float32(2)}, seed=0)
        return run, e2cfl.rerun(run), ledger.study(seeds=[0, 1]).call()

    run, again, study = asyncio.run(cell())

    assert run.status == "succeeded" and (run.folder / "report.html").exists()
    for each in (run, again, e2cfl.load(run.folder)):
        assert list(each.to_pandas()["server.accuracy"]) == [2, 4, 6]
    assert list(e2cfl.load(study.folder).to_pandas()["server.accuracy"]) == [3, 4]
    assert capfd.readouterr() == ("", "") and "OF_THE_STUDY" not in os.environ
    assert matplotlib.rcParams["font.size"] == 31 and signal.getsignal(signal.SIGINT) is handler


@pytest.mark.slow
def test_ctrl_c_is_raised_once_the_results_are_saved_and_the_next_call_goes_on(ledger):
    def press():
        eventually(lambda: list(ledger.output.glob("trials/*/*/flower/checkpoint.zip")))
        os.kill(os.getpid(), signal.SIGINT)

    ledger.study(clients=1, seeds=[0, 1], fixed={"run_config.pause": 0.3})
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        ledger.call()

    assert raised.value.result.status == "interrupted"
    assert [row["server.accuracy"] for row in ledger.call().trials] == [3, 4]
