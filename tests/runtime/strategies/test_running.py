"""Both strategies in a real federation and under `e2cfl simulate`, with both generations of Flower."""

import itertools
import re
from pathlib import Path

import pytest

from benchmarks.federation import Federation
from tests.e2e.tutorial.packages import flower_python
from tests.examples.running import rounds, simulate
from tests.rounds import without_bytes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

APP = Path(__file__).with_name("app")
BOTH = pytest.mark.parametrize("strategy", ["streaming", "fedbuff"])


@pytest.fixture(scope="module", params=["1.25.0", "1.42.0"])
def python(request):
    return flower_python(request.param)


@pytest.fixture(scope="module")
def federation(python, tmp_path_factory):
    with Federation(python, tmp_path_factory.mktemp("federation")) as federation:
        federation.start_superlink()
        for partition in range(2):
            federation.start_supernode(partition, 2, APP)
        yield federation


def deploy(federation, event, count, quorum, **run_config):
    (federation.folder / "events.jsonl").unlink(missing_ok=True)
    federation.submit(APP, run_config, quorum)
    return federation.wait_for(event, count, 300)


def assert_two_rounds(strategy, recorded):
    assert [each["round"] for each in recorded] == [1, 2]
    added = [each["train"]["metrics"]["added"] for each in recorded]
    for each, model in zip(recorded, itertools.accumulate(added), strict=True):
        # One client may give all three updates of a FedBuff round.
        assert (
            each["train"]["asked"]
            == each["train"]["answered"]
            in {"streaming": [2], "fedbuff": [1, 2]}[strategy]
        )
        assert each["server_metrics"] == {"model": pytest.approx(model)}
        counts = {"asked": 2, "answered": 2, "failed": 0}
        assert without_bytes(each["evaluate"]) == counts | {"metrics": {"model": pytest.approx(model)}}
    if strategy == "streaming":
        assert added == pytest.approx([5 / 3] * 2)
    else:
        assert all(1 <= each <= 2 for each in added)
        # One client was still training when the first round ended. It may even miss the second.
        assert [each["train"]["metrics"]["staleness"] for each in recorded] in ([0, 1 / 3], [0, 0])


@BOTH
def test_a_federation_records_rounds(federation, strategy):
    assert_two_rounds(strategy, deploy(federation, "round", 2, "all", strategy=strategy))


@BOTH
def test_a_federation_is_judged_by_its_quorum(federation, strategy):
    failure, *_ = deploy(federation, "failed", 1, 1, strategy=strategy, rounds=1, failing=2)
    assert re.match(r"(?s)Round 1, train: 0 of 2 clients answered.*no data here", failure["text"])


@BOTH
def test_a_simulation_records_rounds(python, strategy, tmp_path):
    done = simulate(python, APP, tmp_path, 2, {"strategy": strategy}, "--workers=2")
    assert done.returncode == 0, done.stderr
    assert_two_rounds(strategy, rounds(tmp_path))


@BOTH
def test_a_simulated_round_with_no_reply_fails(python, strategy, tmp_path):
    done = simulate(python, APP, tmp_path, 2, {"strategy": strategy, "failing": 2})
    assert done.returncode == 1
    assert "no data here" in done.stderr
