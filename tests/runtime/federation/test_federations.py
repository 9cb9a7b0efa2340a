"""The runtime with real Flower, of both generations."""

import json
import re
import signal
import socket
import ssl

import pytest

from benchmarks.federation import wait_until
from e2cfl.runtime.speedups.transfers import frames
from tests.e2e.tutorial.packages import flower_python
from tests.processes import is_alive
from tests.rounds import without_bytes, without_spread
from tests.runtime.federation.federations import PROBE, changed_probe, secure_federation

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Clients 1 and 2 add 1 and 2, with weights 1 and 2.
GAIN = pytest.approx(5 / 3)


@pytest.fixture(scope="module", params=["1.25.0", "1.42.0"])
def python(request):
    return flower_python(request.param)


@pytest.fixture(scope="module")
def warm(python, tmp_path_factory):
    """Shared, since a federation takes long to start. Its first run is the probe as it is."""
    with secure_federation(python, tmp_path_factory.mktemp("warm")) as federation:
        federation.first_rounds = run(federation, PROBE, 3)
        diaries = [(federation.folder / f"client-{each}/diary.jsonl").read_text() for each in range(2)]
        federation.first_diaries = [[json.loads(line) for line in each.splitlines()] for each in diaries]
        yield federation


def run(federation, app, count, event="round", **run_config):
    (federation.folder / "events.jsonl").unlink(missing_ok=True)
    federation.submit(app, run_config)
    return federation.wait_for(event, count, 180)


def test_each_round_is_recorded(warm):
    for number, event in enumerate(warm.first_rounds, 1):
        value = pytest.approx(number * 5 / 3)
        counts = {"asked": 2, "answered": 2, "failed": 0, "bytes_down": 2 * (152 + 8)}
        assert event | {kind: without_spread(event[kind]) for kind in ("train", "evaluate")} == {
            "round": number,
            "started": event["started"],
            "seconds": event["seconds"],
            # `seen` counts in the context, which must be saved before the next message starts.
            "train": counts
            | {"bytes_up": 2 * (152 + 3 * 8), "metrics": {"number": GAIN, "seen": pytest.approx(number)}},
            "evaluate": counts | {"bytes_up": 2 * 2 * 8, "metrics": {"value": value}},
            "server_metrics": {"model": [value] * 3, "diverged": None},
            # To and from each of 2 clients: a model of 152 bytes, and numbers of 8.
            "bytes_down": 2 * 2 * (152 + 8),
            "bytes_up": 2 * (152 + 3 * 8 + 2 * 8),
            "errors": [],
        }
    first, second, _ = warm.first_rounds
    assert first["started"] < first["started"] + first["seconds"] < second["started"] + 0.01


def test_each_message_has_a_process_with_warm_imports_and_its_own_random_state(warm):
    for diary in warm.first_diaries:
        assert [entry["preloaded"] for entry in diary] == [[True, False], [True, True], [True, True]]
        assert len({entry["process"] for entry in diary}) == 3
        assert len({draw for entry in diary for draw in entry["draws"]}) == 6


def test_a_changed_app_is_the_one_that_runs(warm, tmp_path):
    app = changed_probe(tmp_path, "probe/client_app.py", ("STEP = 1", "STEP = 3"))
    (event,) = run(warm, app, 1, rounds=1)
    assert event["server_metrics"]["model"] == pytest.approx([5] * 3)


def test_a_node_that_asks_for_a_model_before_its_upload_ends_still_gets_it(warm):
    (event,) = run(warm, PROBE, 1, rounds=1, fault="slow-upload")
    assert (event["train"]["answered"], event["evaluate"]["answered"]) == (2, 2)


@pytest.mark.parametrize("fault", ["", "no-socket"])
def test_large_and_equal_arrays_arrive_whole_in_one_transfer_or_else_in_flowers_way(warm, fault):
    if warm.uses_grpc:
        pytest.skip("Flower 1.25 keeps its own transfers")

    def requests_for_objects():
        logs = "".join((warm.folder / name / "log").read_text() for name in warm.processes)
        return len(re.findall(r"(Runtime|Fleet)\.Pu(ll|sh)Object", logs))

    before = requests_for_objects()
    (event,) = run(warm, PROBE, 1, loop="echo", fault=fault)
    assert event["query"]["answered"] == 2 and not warm.events("failed")
    assert (requests_for_objects() > before) == bool(fault)


def test_a_transfer_needs_a_registered_nodes_signature(warm):
    if warm.uses_grpc:
        pytest.skip("Flower 1.25 keeps its own transfers")
    (node, _) = warm.flwr("supernode", "list", "loopback")["nodes"]
    connection = socket.create_connection((warm.host, warm.port), 30)
    connection.sendall(frames.MARK)
    trust = ssl.create_default_context(cafile=warm.authority)
    stream = frames.Stream(trust.wrap_socket(connection, server_hostname=warm.host))
    (warm.folder / "events.jsonl").unlink(missing_ok=True)
    running = int(warm.submit(PROBE, {"rounds": 4}))
    warm.wait_for("round", 1)
    stream.say(node=int(node["node-id"]), headers={}, run=running, pull=[])
    with pytest.raises(OSError):
        list(stream.frames())
    warm.wait_for("round", 4)


def test_the_legacy_api_is_recorded(warm, tmp_path):
    components = ("server_app:app", "legacy:server"), ("client_app:app", "legacy:client")
    first, second = run(warm, changed_probe(tmp_path, "pyproject.toml", *components), 2)
    assert without_bytes(first["train"]) == {"asked": 2, "answered": 2, "failed": 0, "metrics": {"sum": 3}}
    assert without_bytes(first["evaluate"]) == {
        "asked": 2,
        "answered": 2,
        "failed": 0,
        "metrics": {"loss": GAIN},
    }
    assert first["server_metrics"] == {"loss": 0.5, "first": GAIN}
    assert second["round"] == 2
    assert without_bytes(second["train"]) == {"asked": 2, "answered": 1, "failed": 1, "metrics": {"sum": 1}}
    assert "no data here" in second["errors"][0]
    assert second["evaluate"]["answered"] == 2


def test_a_loop_without_a_strategy_is_recorded_with_its_errors(warm):
    rounds = run(warm, PROBE, 2, rounds=2, loop="own", fault="client")
    assert [each["round"] for each in rounds] == [1, 2]
    assert without_bytes(rounds[1]["train"]) == {
        "asked": 2,
        "answered": 1,
        "failed": 1,
        "metrics": {"number": 1, "seen": 2},
        "mean_of_clients": ["number", "seen"],
    }
    (reason,) = rounds[1]["errors"]
    assert "no data here" in reason


def test_a_server_app_that_raises_leaves_its_traceback(warm):
    (failure,) = run(warm, PROBE, 1, "failed", fault="server")
    assert "server_app.py" in failure["text"]
    assert "the server's own fault" in failure["text"]
    assert [each["round"] for each in warm.events("round")] == [1]


def test_an_unregistered_node_is_refused(warm):
    warm.start_supernode(2, 3, None, warm.node_security(2))
    assert warm.processes["client-2"].wait(60) == 1
    assert "SuperNode ID" not in (warm.folder / "client-2/log").read_text()


def test_a_killed_client_app_is_an_error_reply_and_its_node_trains_again(warm):
    if warm.uses_grpc:
        pytest.skip("Flower 1.25 fails to send the error reply that it makes")
    first, second = run(warm, PROBE, 2, rounds=2, fault="crash")
    assert (first["train"]["answered"], len(first["errors"])) == (1, 1)
    assert second["train"]["answered"] == 2


def test_stock_gives_the_same_model_and_events(python, warm, tmp_path):
    with secure_federation(python, tmp_path, stock=True) as stock:
        (event,) = run(stock, PROBE, 1, rounds=1)
        assert json.loads((tmp_path / "client-0/diary.jsonl").read_text())["preloaded"] == [False, False]
    times = {"started": 0, "seconds": 0}
    assert event | times == warm.first_rounds[0] | times


@pytest.fixture
def doomed(python, tmp_path):
    """Not the shared one, since a worker may take on this file's other tests afterwards."""
    with secure_federation(python, tmp_path) as federation:
        yield federation


def test_no_process_outlives_a_signal(doomed):
    doomed.submit(PROBE, {"fault": "hang"})
    strays = [doomed.folder / f"client-{each}/stray" for each in range(2)]
    wait_until(lambda: all(each.exists() and each.read_text() for each in strays), 120, doomed.logs)
    endings = {"client-0": signal.SIGKILL, "client-1": signal.SIGTERM, "server": signal.SIGKILL}
    everyone = {process.pid for name in endings for process in doomed.tree(name)}
    assert {int(each.read_text()) for each in strays} <= everyone
    for name, ending in endings.items():
        doomed.processes[name].send_signal(ending)
        assert doomed.processes[name].wait(60) == (0 if ending == signal.SIGTERM else -ending)
    wait_until(lambda: not any(map(is_alive, everyone)), 30, lambda: str(list(filter(is_alive, everyone))))
