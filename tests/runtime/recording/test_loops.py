"""What is recorded of the ServerApps in loops.py."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.e2e.tutorial.packages import flower_python
from tests.rounds import without_bytes

pytestmark = pytest.mark.slow

# (0 * 1 + 1 * 2 + 2 * 3 + 3 * 4) / 10, and the same without client 0.
MEAN, WITHOUT_FIRST = 2.0, 20 / 9
MODEL_BYTES = 128 + 800


@pytest.fixture(scope="module")
def events():
    command = [flower_python("1.42.0"), Path(__file__).with_name("loops.py")]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    return json.loads(subprocess.check_output(command, env=variables, timeout=120))


def of_kind(events, kind):
    return [fields for name, fields in events if name == kind]


def by_strategy(value):
    return {"asked": 4, "answered": 4, "failed": 0, "metrics": {"value": pytest.approx(value)}}


def by_clients(value, asked=4, answered=4, failed=0):
    counts = {"asked": asked, "answered": answered, "failed": failed}
    return by_strategy(value) | counts | {"mean_of_clients": ["value"]}


BOTH = {"train": by_clients(MEAN), "evaluate": by_clients(MEAN)}
ROUNDS = {
    "own_start": {n: {"train": by_strategy(3), "server_metrics": {"accuracy": n / 4}} for n in (1, 2)},
    "wrapped_strategy": {
        1: {"train": by_strategy(3), "server_metrics": {"seen": 1}},
        2: {"train": by_strategy(3), "server_metrics": {"seen": 2, "final": 1}},
    },
    "query_before_a_strategy": {0: {"query": by_clients(MEAN)}, 1: {"train": by_strategy(MEAN)}},
    "a_strategy_for_each_cluster": {n: {"train": by_clients(MEAN)} for n in (1, 2)},
    "one_at_a_time_with_no_group": {n: {"train": by_clients(WITHOUT_FIRST, 4, 3, failed=1)} for n in (1, 2)},
    "one_client_a_round": {
        1: {"train": by_clients(0, 1, 1)},
        2: {"train": {"asked": 1, "answered": 0, "failed": 1, "metrics": {}}},
        3: {"train": by_clients(2, 1, 1)},
    },
    "evaluate_first": {0: {"evaluate": by_clients(MEAN)}, 1: BOTH, 2: BOTH},
    "two_exchanges_a_round": {n: {"query": by_clients(MEAN), "train": by_clients(MEAN)} for n in (1, 2)},
    "retry": {n: {"train": by_clients(MEAN, failed=1)} for n in (1, 2)},
    "push_and_pull_with_a_deadline": {n: {"train": by_clients(8 / 6, 4, 3)} for n in (1, 2)},
    "figures_alone": {n: {"server_metrics": {"loss": n - 1, "accuracy": None}} for n in (1, 2)},
    "no_quorum": {1: {"train": {"asked": 4, "answered": 0, "failed": 4, "metrics": {}}}},
    "nothing": {},
}


@pytest.mark.parametrize("name", ROUNDS)
def test_rounds(events, name):
    recorded = [
        (
            line["round"],
            {
                key: without_bytes(each)
                for key, each in line.items()
                if isinstance(each, dict) and each and each.get("asked", 1)
            },
        )
        for line in of_kind(events[name], "RoundEnded")
    ]
    assert not of_kind(events[name], "Failed")
    assert recorded == list(ROUNDS[name].items())


def test_bytes_count_every_message(events):
    first = of_kind(events["retry"], "RoundEnded")[0]
    assert (first["bytes_down"], first["bytes_up"]) == (5 * MODEL_BYTES, 4 * (MODEL_BYTES + 16))


def test_a_run_that_recorded_nothing_says_so(events):
    assert "no round was recorded" in of_kind(events["nothing"], "Noted")[0]["text"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("timeout_under_the_quorum", "Round 1, train: 3 of 4 clients answered, and the quorum is 4"),
        ("every_client_fails_in_turn", "Round 4, train: 0 of 1 clients answered"),
        ("the_only_clients_asked_fail", "No client answered a train message in any round"),
    ],
)
def test_failures(events, name, expected):
    assert of_kind(events[name], "Failed")[0]["text"].startswith(expected)
