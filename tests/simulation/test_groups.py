"""Clients that call a `Batched` function, in groups."""

import csv

import pytest

from e2cfl.runtime.simulation.groups.gain import LARGEST_GROUP, Gain

BATCHED = """
import random, time
from e2cfl_runtime.batching import Batched

def alone(task):
    time.sleep(0.004)
    return {"square": task[0] ** 2, "group": 1}

def together(tasks):
    return [{"square": task[0] ** 2, "group": len(tasks)} for task in tasks]

square = Batched(alone=lambda task: alone(task), together=lambda tasks: together(tasks))

def act(partition, number, context, model):
    count = context.state.setdefault("count", MetricRecord({"count": 0}))
    count["count"] += 1
    draws = [random.random(), np.random.normal()]
    notes = square((partition, number))
    print("after", partition)
    return notes | {"count": count["count"], "draws": [*draws, random.random(), np.random.normal()]}
"""


def groups_in(run, number):
    return {each["client"]: each.get("group") for each in run.replies if each["round"] == number}


def measured():
    gain = Gain()
    for seconds in (9.0, 1.0, 3.0):
        assert gain.group_size == 1
        gain.ran_alone(2, seconds)
    return gain


def test_the_first_call_does_not_count_as_a_clients_own_time():
    assert (measured().group_size, measured().seconds_alone(5)) == (LARGEST_GROUP, 5.0)


def test_groups_end_after_two_slow_ones_in_a_row():
    gain = measured()
    for seconds in (11, 9, 11):
        gain.ran_together(10, seconds)
        assert not gain.refusal
    gain.ran_together(10, 11)
    assert (gain.group_size, gain.refusal) == (1, "training them together was no faster")


def test_a_client_in_a_group_has_its_own_result_state_random_numbers_and_output(probe):
    options = "--clients=24", "--workers=2", "--seed=1", "--run-config=rounds=2"
    grouped, plain = probe.add(BATCHED).run(*options), probe.run(*options, "--single-process")

    assert max(groups_in(grouped, 2).values()) >= 6
    assert set(groups_in(plain, 2).values()) == {1}
    for one, other in zip(grouped.replies, plain.replies, strict=True):
        assert one | {"pid": 0, "group": 1} == other | {"pid": 0}
    log = (grouped.folder / "logs/simulation.log").read_text()
    assert all(log.count(f"[client {client}] after {client}\n") == 2 for client in range(24))


@pytest.mark.slow
def test_a_client_that_raises_crashes_or_hangs_costs_its_group_nothing(probe):
    probe.add(BATCHED).add("""
        def harm(task):
            if task == (5, 2):
                raise ValueError("no data")
            if task == (6, 3):
                os._exit(3)
            time.sleep(999 if task == (7, 4) else 0)

        def alone(task, plain=alone):
            return harm(task) or plain(task)

        def together(tasks, plain=together):
            return any(map(harm, tasks)) or plain(tasks)
    """)
    run = probe.run("--clients=30", "--workers=1", "--client-timeout=1", "--run-config=rounds=6")

    assert sorted(run.errors) == [(2, 5), (3, 6), (4, 7)]
    assert "ValueError: no data" in run.errors[2, 5]
    assert "exited with code 3" in run.errors[3, 6]
    counts = {each["client"]: each["count"] for each in run.replies if each["round"] == 6}
    assert counts == {client: 5 if client in (5, 6, 7) else 6 for client in range(30)}
    assert max(groups_in(run, 6).values()) >= 10
    assert "one by one" not in run.told


@pytest.mark.slow
def test_a_group_shrinks_until_it_fits(probe):
    probe.add(BATCHED).add("""
        def together(tasks, plain=together):
            if len(tasks) > 9:
                raise RuntimeError("CUDA out of memory")
            return plain(tasks)
    """)
    run = probe.run("--clients=40", "--workers=1", "--run-config=rounds=2")

    assert not run.errors
    assert 4 <= max(groups_in(run, 2).values()) <= 9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            "def together(tasks): raise KeyError('dropout')",
            "they cannot train together (KeyError: 'dropout')",
        ),
        (
            "def together(tasks): return [alone(task) | alone(task) | {'group': 2} for task in tasks]",
            "training them together was no faster",
        ),
        ("square = Batched(alone=alone, together=together, kind=id)", "no two of them have the same"),
    ],
)
def test_clients_train_one_by_one_with_a_line_that_says_why(probe, change, reason):
    run = probe.add(BATCHED).add(change).run("--clients=24", "--workers=2", "--run-config=rounds=4")

    assert run.told.count(f"Clients train one by one, since {reason}") == 1
    assert set(groups_in(run, 4).values()) == {1}
    assert all(each["square"] == each["client"] ** 2 for each in run.replies)


@pytest.mark.slow
def test_virtual_time_charges_a_client_what_it_would_take_alone(probe, tmp_path):
    probe.add(BATCHED).add("""
        def work(task):
            return 1 + task[0] % 2 * 4

        def alone(task, plain=alone):
            end = time.thread_time() + 0.02 * work(task)
            while time.thread_time() < end:
                pass
            return {"group": 1}

        square = Batched(alone=alone, together=together, work=work)
    """)
    (scenario := tmp_path / "scenario").mkdir()
    layers = (
        "layers: [{name: cloud, services: [{name: a}]}, {name: edge, services: [{name: b, quantity: 12}]}]"
    )
    (scenario / "layers_services.yaml").write_text(layers)
    (scenario / "workflow.yaml").write_text("- {hosts: cloud, flower: {clients: edge}}")
    run = probe.run(f"--scenario={scenario}", "--workers=1", "--run-config=rounds=2")

    assert min(groups_in(run, 2).values()) > 1
    with (run.folder / "flower/clients.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["round"] == "2"]
    seconds = {int(row["client"]): float(row["computing_seconds"]) for row in rows}
    assert seconds == pytest.approx({client: 0.1 if client % 2 else 0.02 for client in range(12)}, rel=0.5)
