import os
import signal
import uuid
from pathlib import Path

import pytest

from tests.simulation.probing import wait_until

pytestmark = pytest.mark.slow

STUCK_IN_ROUND_2 = """
import time

def act(partition, number, context, model):
    time.sleep(999 if (partition, number) == (3, 2) else 0)
"""


def test_a_failing_client_costs_one_reply_and_keeps_its_state(probe_of_each_flower):
    probe = probe_of_each_flower.add("""
        import sys, time

        def act(partition, number, context, model):
            count = context.state.setdefault("count", MetricRecord({"count": 0}))
            count["count"] += 1
            if number == 2:
                if partition == 1:
                    raise ValueError("no data")
                if partition == 2:
                    if not os.fork():
                        time.sleep(999)
                    os._exit(3)
                if partition == 3:
                    os.kill(os.getpid(), 9)
                if partition == 4:
                    sys.exit(0)
            return count
    """)
    run = probe.run("--clients=60", "--workers=2", "--run-config=rounds=3")

    assert sorted(run.errors) == [(2, 1), (2, 2), (2, 3), (2, 4)]
    assert "ValueError: no data" in run.errors[2, 1]
    assert "exited with code 3" in run.errors[2, 2]
    assert "signal 9" in run.errors[2, 3]
    assert "warning: 1 client failed in round 2 (client 1): ValueError: no data (at " in run.told
    counts = {each["client"]: each["count"] for each in run.replies if each["round"] == 3}
    assert counts == {client: 2 if 1 <= client <= 4 else 3 for client in range(60)}


def test_a_stuck_client_is_stopped(probe):
    run = probe.add(STUCK_IN_ROUND_2).run("--clients=30", "--client-timeout=4", "--run-config=rounds=3")

    assert run.errors == {(2, 3): "Client 3 gave no reply: it was stopped after 4 s (--client-timeout)"}
    assert len(run.replies) == 90


def test_the_server_apps_timeout_loses_the_stuck_client_alone(probe):
    probe.add(STUCK_IN_ROUND_2).add("""
        def drive(grid, run):
            for number, timeout in ((1, None), (2, 5), (3, None)):
                messages = [request(node, number) for node in grid.get_node_ids()]
                note(grid.send_and_receive(messages, timeout=timeout), number)
    """)

    assert list(probe.run("--clients=60", "--workers=2").errors) == [(2, 3)]


def test_a_legacy_round_timeout_holds(probe):
    probe.add("""
        import flwr, time

        class Client(flwr.client.NumPyClient):
            def fit(self, model, config):
                time.sleep(999)

        strategy = flwr.server.strategy.FedAvg(initial_parameters=flwr.common.ndarrays_to_parameters(START))
        client = ClientApp(lambda context: Client().to_client())
        server = ServerApp(strategy=strategy, config=flwr.server.ServerConfig(1, round_timeout=0.5))
    """)

    assert "no reply: it took over the ServerApp's 0.5 s" in probe.run("--clients=2", code=1).told


def test_no_client_is_blamed_for_a_worker_that_died_idle(probe):
    probe.add("""
        import time

        def after_round(number, arrays):
            if number == 1:
                worker = json.loads(Path("replies.jsonl").read_text())["pid"]
                os.kill(worker, 9)
                while "zombie" not in Path(f"/proc/{worker}/status").read_text():
                    time.sleep(0.01)
    """)

    assert not probe.run("--clients=1").errors


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def after_round(*_): raise KeyError('lost')", ["The ServerApp failed", "KeyError: 'lost'"]),
        ("def after_round(*_): os.kill(os.getpid(), 9)", ["The ServerApp's process was ended by signal 9"]),
        ("def act(*_): 1 / 0", ["Round 1, train: 0 of 2 clients answered", "ZeroDivisionError"]),
        ("del client", ["cannot load probe:client", "AttributeError"]),
        ("def drive(grid, _): grid.push_messages([request(5)])", ["There is no node 5"]),
        (
            "def drive(grid, _): FedAvg(min_available_nodes=3).start(grid, ArrayRecord(START))",
            ["waits for more than the 2 clients", "Raise --clients"],
        ),
        (
            "import flwr; start = flwr.common.ndarrays_to_parameters(START)\n"
            "strategy = flwr.server.strategy.FedAvg(min_available_clients=3, initial_parameters=start)\n"
            "server = ServerApp(strategy=strategy)",
            ["waits for more than the 2 clients"],
        ),
        (
            "def act(*_): 1 / 0\n"
            "def drive(grid, _): grid.wait_for_replies(grid.push_messages([request(10**6)]))",
            ["No client answered", "ZeroDivisionError"],
        ),
    ],
)
def test_a_failed_run_exits_1_and_says_why(probe, source, expected):
    run = probe.add(source).run("--clients=2", code=1)

    assert run.manifest["status"] == "failed"
    for text in expected:
        assert text in run.told and "strategy_hooks.py" not in run.told
        assert text in run.manifest["phases"][0]["errors"][0]["message"]


def test_errors_with_one_cause_are_shown_once_with_a_count(probe):
    probe.add("""
        def act(partition, number, context, model):
            if (partition + number) % 5 == 0:
                raise ConnectionError(f"client {partition} dropped out\\nof round {number}")
    """)
    run = probe.run("--clients=100", "--run-config=rounds=5")

    assert run.told.count("dropped out") == 1 and len(run.told.splitlines()) < 20
    assert (
        "20 clients failed in round 1 (first client 4): ConnectionError" in run.told
        and "100 times in all" in run.told
    )
    assert "[ROUND 5/5]" in (run.folder / "logs/simulation.log").read_text()
    told = probe.run("--clients=100", "--quorum=81", "-v", code=1).told
    assert "80 of 100 clients answered, and the quorum is 81" in told and "[ROUND 1/2]" in told


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ctrl_c_and_kill_leave_no_process_or_shared_memory(probe, number, code):
    memory = Path("/dev/shm", f"e2cfl-test-{uuid.uuid4().hex}")
    probe.add(f"""
        import subprocess, time
        from multiprocessing.shared_memory import SharedMemory

        def act(partition, number, context, model):
            if partition == 0:
                subprocess.Popen(["sleep", "999"], start_new_session=True)
                held = SharedMemory({memory.name!r}, create=True, size=4096)
                Path({str(probe.folder / "training")!r}).touch()
            time.sleep(999 if partition == 0 else 0)
    """)
    run = probe.start("--clients=2", "--workers=2")
    wait_until((probe.folder / "training").exists)
    wait_until(lambda: any(probe.folder.glob("*/manifest.json")))
    assert memory.exists() and len(run.processes()) > 5

    os.killpg(run.process.pid, number)
    run.finish(code)

    assert not memory.exists()
    (run.folder,) = probe.folder.glob("2*")
    assert run.manifest["status"] == "interrupted"
