"""`simulate --scenario` and `plan --estimate`, as a user runs them."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from e2cfl import report, rerun
from e2cfl.runtime.simulation.virtual.costs import Costs, Load
from e2cfl.scenario.flower import MessageCosts

COSTS = Costs(**MessageCosts.model_construct().model_dump())
# With no link, a transfer of the probe's model takes this long, if the server is free.
TRANSFER = sum(cost(Load(2700, 8)) for cost in (COSTS.of_server, COSTS.of_client))
FEDBUFF = """
from e2cfl_runtime.strategies import FedBuff
def drive(grid, run):
    result = FedBuff(2).start(grid, ArrayRecord(START), run["rounds"], run["timeout"])
    np.savez("model.npz", *result.arrays.to_numpy_ndarrays())
"""
LEGACY = """
from flwr.client import NumPyClient
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerAppComponents, ServerConfig, strategy

class Old(NumPyClient):
    def fit(self, parameters, config):
        return parameters, 5, {}

def server_fn(context):
    chosen = strategy.FedAvg(fraction_evaluate=0, initial_parameters=ndarrays_to_parameters(START))
    return ServerAppComponents(strategy=chosen, config=ServerConfig(2, context.run_config["timeout"]))

client, server = ClientApp(client_fn=lambda context: Old().to_client()), ServerApp(server_fn=server_fn)
"""


def scenario(probe, *devices, network=(), environment=None, **flower):
    """Write one with a host for each device, and return the option that names it."""
    hosts = [{"name": f"D{number}", "device": device or None} for number, device in enumerate(devices)]
    layers = [{"name": "cloud", "services": [{"name": "Server"}]}, {"name": "edge", "services": hosts}]
    files = {
        "layers_services": {"layers": layers, "environment": environment},
        "network": {"networks": list(network)},
        "workflow": [{"hosts": "cloud", "flower": {"clients": "edge", **flower}}],
    }
    (folder := probe.folder / "scenario").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return f"--scenario={folder}"


def table(run, name="clients.csv"):
    with (run.folder / "flower" / name).open() as file:
        return list(csv.DictReader(file))


def outcomes(run):
    return {(int(row["round"]), int(row["client"])): row["outcome"] for row in table(run)}


def lengths(run):
    return [line["virtual_seconds"] for line in run.lines("metrics.jsonl")]


def test_replies_come_in_virtual_order_and_the_slowest_holds_the_round_up(probe_of_each_flower):
    probe, watts = probe_of_each_flower, {"busy_watts": 3, "idle_watts": 0.5}
    # The model's 2,668 bytes and eight requests take this link 7.9 s.
    thin = {"src": "cloud", "dst": "edge.d2", "rate": "8kbit"}
    devices = {"speed": 0.01, **watts}, {"speed": 4}, {}
    run = probe.run(scenario(probe, *devices, network=[thin]), "--compute-time=4", "--workers=1")
    assert [each["client"] for each in run.replies] == [1, 2, 0] * 2
    assert lengths(run) == pytest.approx([400 + 2 * TRANSFER] * 2, abs=0.05)
    rows = {row["device"]: row for row in table(run) if row["round"] == "2"}
    assert [float(rows[f"edge.d{n}"]["computing_seconds"]) for n in range(3)] == [400, 1, 4]
    # The SuperLink serves two others first.
    queued = 2 * COSTS.of_server(Load(2700, 8))
    assert float(rows["edge.d2"]["download_seconds"]) == pytest.approx(queued + TRANSFER + 7.9, abs=0.05)
    assert float(rows["edge.d0"]["joules"]) == pytest.approx(3 * 400 + 0.5 * 2 * TRANSFER, abs=0.05)
    first = run.lines("metrics.jsonl")[0]
    assert sum(int(row["bytes_up"]) for row in rows.values()) == first["bytes_up"]
    report(run.folder)
    holders = list(csv.DictReader((run.folder / "report-files/round-holders.csv").open()))
    assert [(row["round"], row["device"]) for row in holders] == [("1", "edge.d0"), ("2", "edge.d0")]
    assert "by virtual time" in (run.folder / "report.html").read_text()


def test_measured_computing_is_divided_by_the_speed(probe):
    probe.add("import time\ndef act(*_):\n    time.sleep(0.2)")
    run = probe.run(scenario(probe, {"speed": 0.001}, {"speed": 0.1}))
    slow, quick = (
        min(float(row["computing_seconds"]) for row in table(run) if row["client"] == n) for n in "01"
    )
    assert slow >= 195 and 1.95 <= quick < slow / 5


def test_a_deadline_is_virtual_and_a_late_client_stays_busy(probe):
    option = scenario(probe, {}, {"speed": 1 / 150}, run_config={"timeout": 100, "rounds": 3})
    run = probe.run(option, "--compute-time=1")
    assert lengths(run) == [100] * 3 and [each["client"] for each in run.replies] == [0] * 3
    late = [row for row in table(run) if row["client"] == "1"]
    assert [(row["outcome"], row["waited_seconds"]) for row in late] == [("late", "100.0000")] * 3
    assert float(late[1]["download_seconds"]) == pytest.approx(50 + 3 * TRANSFER, abs=TRANSFER)


def test_the_server_learns_of_a_lost_reply_only_later(probe):
    (probe.folder / "t.csv").write_text("client,start,end\na,0,3\na,500,600\n")
    offline = {"availability": {"trace": "../t.csv"}, "notice_seconds": 20}
    run = probe.run(scenario(probe, {}, {"dropout": 1, "notice_seconds": 10}, offline), "--compute-time=5")
    wanted = {(1, 0): "answered", (1, 1): "dropped", (1, 2): "offline", (2, 0): "answered", (2, 1): "dropped"}
    assert outcomes(run) == wanted
    assert lengths(run) == [23, pytest.approx(10 + 2 * TRANSFER, abs=TRANSFER)]
    assert run.errors[1, 2] == "the device went offline"


def test_a_strategy_waits_in_virtual_time_for_clients_but_not_for_ever(probe):
    (probe.folder / "t.csv").write_text("client,start,end\na,600,700\nb,0,100\n")
    traced = {"availability": {"trace": "../t.csv"}}
    assert lengths(probe.run(scenario(probe, traced), "--compute-time=1"))[0] == pytest.approx(601, abs=1.5)
    probe.add("def drive(grid, run):\n    FedAvg(min_available_nodes=2).start(grid, ArrayRecord(START), 1)")
    run = probe.run(scenario(probe, traced, clients_per_host=2), code=1)
    assert "waited a virtual day" in run.told


def test_an_apps_own_loop_sees_virtual_time(probe):
    probe.add("""
        import time
        from time import sleep
        def drive(grid, run):
            began, ids, seen = time.time(), grid.push_messages(map(request, grid.get_node_ids())), []
            while time.time() < began + 3000:
                sleep(1000)
                seen.append(len(grid.pull_messages(ids)))
            while not grid.pull_messages(ids):
                pass
            Path("seen.json").write_text(json.dumps([*seen, round(time.time() - began)]))
    """)
    run = probe.run(scenario(probe, {"speed": 1}, {"speed": 0.01}, {"speed": 1 / 301}), "--compute-time=10")
    assert run.lines("seen.json") == [[1, 1, 0, pytest.approx(3010, abs=1)]]


def test_fedbuff_gets_stale_updates_from_the_slow(probe):
    option = scenario(probe.add(FEDBUFF), {}, {"speed": 1 / 5.5}, run_config={"rounds": 3})
    # The quick one replies at 100, 200, ... and the slow one at 550, by when two rounds have ended.
    lines = probe.run(option, "--compute-time=100").lines("metrics.jsonl")
    assert [each["train"]["metrics"]["staleness"] for each in lines] == [0, 0, 1]
    assert [each["virtual_seconds"] for each in lines] == pytest.approx([200, 200, 150], abs=3)


def test_replies_that_wait_together_count_in_the_rounds_that_use_them(probe):
    slow_server = FEDBUFF.replace(
        'run["timeout"])', 'run["timeout"], evaluate_fn=lambda *_: time.sleep(500))'
    )
    option = scenario(
        probe.add(f"import time{slow_server}"), {}, clients_per_host=7, run_config={"rounds": 3}
    )
    lines = probe.run(option, "--compute-time=100").lines("metrics.jsonl")
    assert [each["train"]["answered"] for each in lines] == [2, 2, 2]


def test_a_legacy_servers_clients_work_at_once(probe_of_each_flower):
    probe = probe_of_each_flower.add(LEGACY)
    option = scenario(probe, {"speed": 0.1}, {"speed": 0.01}, clients_per_host=10)
    assert lengths(probe.run(option, "--compute-time=1")) == pytest.approx([102] * 2, abs=2)
    run = probe.run(option, "--compute-time=1", "--run-config=timeout=50")
    assert lengths(run) == [50, 50]
    assert [each["train"]["answered"] for each in run.lines("metrics.jsonl")] == [10, 10]
    assert outcomes(run) == {
        (n, each): "late" if each >= 10 else "answered" for n in (1, 2) for each in range(20)
    }


def test_a_legacy_server_waits_for_clients_and_asks_only_those_online(probe_of_each_flower):
    probe = probe_of_each_flower.add(LEGACY)
    (probe.folder / "t.csv").write_text("client,start,end\na,300,9000\nb,0,9000\nc,8000,9000\n")
    option = scenario(probe, {"availability": {"trace": "../t.csv"}}, clients_per_host=3)
    run = probe.run(option, "--compute-time=1")
    assert outcomes(run) == {(number, client): "answered" for number in (1, 2) for client in (0, 1)}
    assert float(table(run)[0]["sent_at"]) == pytest.approx(300, abs=1.1)


@settings(
    derandomize=True,
    max_examples=3,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, 99), st.integers(2, 5), st.integers(1, 4), st.sampled_from([8.0, 3600.0]))
def test_the_number_of_workers_changes_nothing_under_stated_times(probe, seed, workers, per_host, timeout):
    device = {"speed": {"uniform": [0.05, 1]}, "dropout": 0.1, "notice_seconds": 3}
    away = device | {"availability": {"online": {"exponential": 30}, "offline": 5}}
    link = {"src": "cloud", "dst": "edge", "rate": "100kbit", "delay": "10ms", "symmetric": True}
    config = {"rounds": 25, "timeout": timeout}
    option = scenario(
        probe.add(FEDBUFF), device, away, network=[link], clients_per_host=per_host, run_config=config
    )
    shared = option, "--clients=12", "--compute-time=0.2/example", f"--seed={seed}", "--quorum=0"
    one, many = (probe.run(*shared, f"--workers={count}") for count in (1, workers))
    assert table(one) == table(many) and lengths(one) == lengths(many)
    assert all(np.array_equal(*pair) for pair in zip(one.model, many.model, strict=True))
    assert {"answered", "dropped", "unfinished"} <= {row["outcome"] for row in table(one)}


def test_it_takes_the_app_conf_and_says_what_it_leaves_out(probe):
    config = {"rounds": "{{ env_rounds }}", "name": "of {{ flower_clients }}"}
    aside = {"src": "edge.d0", "dst": "edge.d1", "delay": "5ms", "jitter": "1ms"}
    option = scenario(probe, {"speed": "{{ env_speed }}"}, {}, network=[aside], run_config=config, warm=False)
    (probe.folder / "scenario/workflow_env.yaml").write_text("slow: {rounds: 1, speed: 0.125}")
    run = probe.run(option, "--app_conf=slow", "--clients=6")
    assert [row["speed"] for row in table(run, "devices.csv")] == ["0.125"] * 3 + ["1"] * 3
    assert run.manifest["simulation"]["run_config"]["name"] == "of 6" and len(lengths(run)) == 1
    assert all(part in run.told for part in ("1 link rule not between", "jitter", "`warm: false`"))
    assert "did you mean 'slow'" in probe.run(option, "--app_conf=slo", code=1).told
    assert "scenario" in probe.run("--clients=2", "--compute-time=1", code=2).told


def e2cfl(*words):
    done = subprocess.run(
        [sys.executable, "-m", "e2cfl", *words], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_rerun_and_a_resumed_run_keep_the_devices_and_the_clock(probe):
    probe.add("""
        from e2cfl_runtime.checkpoints import checkpointed
        def drive(grid, run):
            checkpointed(FedAvg(fraction_evaluate=0.0)).start(grid, ArrayRecord(START), run["rounds"])
    """)
    first = probe.run(scenario(probe, {"speed": {"uniform": [0.1, 1]}}, {}), "--compute-time=7", "--seed=3")
    again = e2cfl("rerun", first.folder, "--output", probe.folder / "again").strip()
    with open(f"{again}/flower/clients.csv") as file:  # noqa: PTH123
        assert list(csv.DictReader(file)) == table(first)
    resumed = probe.run(f"--resume={first.folder}", "--run-config=rounds=3").lines("metrics.jsonl")
    assert resumed[2]["virtual_started"] == pytest.approx(sum(lengths(first)))
    assert resumed[2]["virtual_seconds"] == pytest.approx(lengths(first)[0])


def test_plan_estimates_the_length_and_the_price(probe):
    probe.add("import time\ndef act(*_):\n    time.sleep(0.5)")
    pyproject = probe.app / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace("flwr>=1.25", "flwr==1.42.0"))
    environment = {"walltime": "1:00:00", "scalewayinstances": {"commercial_type": "L4-1-24G"}}
    option = scenario(probe, {"speed": 0.01}, environment=environment, run_config={"rounds": 1000})
    words = "plan", option.partition("=")[2], probe.app, "--offline", "--estimate"
    plan = json.loads(e2cfl(*words, "--json"))
    estimate, (run,) = plan["estimate"], plan["estimate"]["runs"]
    assert run["rounds"] == 1000 and 3 <= run["simulated_rounds"] < 20 and run["round_seconds"] >= 49
    assert estimate["seconds"] == pytest.approx(1000 * run["round_seconds"], rel=0.02)
    assert estimate["cost"] == pytest.approx(plan["price_per_hour"] * estimate["seconds"] / 3600, rel=0.05)
    assert "walltime of 01:00:00 is too short" in estimate["warnings"][0]
    text = e2cfl(*words, "--rounds=2")
    assert "2 rounds of about" in text and "timed on this machine" in text and "too short" not in text
    study = {"app": str(probe.app), "scenario": words[1], "seeds": [0, 1], "simulate": {"compute_time": "3"}}
    (file := probe.folder / "study.yaml").write_text(json.dumps(study))
    estimate = json.loads(e2cfl(*words, "--rounds=2", f"--study={file}", "--json"))["estimate"]
    assert estimate["seconds"] == pytest.approx(2 * 2 * 300, rel=0.01) and "states" in estimate["basis"]


NO_COSTS = dict.fromkeys(["server", "server_per_megabyte", "client", "client_per_megabyte"], 0)


def test_a_shared_rate_and_the_stated_costs_make_the_round_and_the_report_tells_its_parts(probe):
    rule = {"src": "cloud", "dst": "edge", "rate": "16kbit", "shared": True}
    option = scenario(probe, {}, {}, network=[rule], message_costs=NO_COSTS | {"server": 0.25})
    run = probe.run(option, "--clients=4", "--compute-time=10", "--run-config=rounds=2")
    # The link is never idle after the first message, and the last reply waits only for the three before it.
    on_link = 4 * (int(table(run)[0]["bytes_down"]) + 8 * 600) / (2000 * 1428 / 1514)
    assert lengths(run) == pytest.approx([0.25 + on_link + 10 + 0.25] * 2, abs=0.5)
    report(run.folder)
    with next(run.folder.glob("report-files/*round-parts*.csv")).open() as file:
        parts = {row["part"]: float(row["seconds"]) for row in csv.DictReader(file)}
    wanted = {"The server": 1.25, "The links": on_link - 0.75, "The devices": 10}
    assert parts == pytest.approx(wanted, abs=0.5)
    assert sum(parts.values()) == pytest.approx(lengths(run)[0], abs=0.01)


def test_a_capacity_file_gives_each_device_its_speed_and_link(probe):
    option = scenario(probe, {"capacity": "phones.csv"}, message_costs=NO_COSTS)
    (probe.folder / "scenario/phones.csv").write_text("client,speed,kbit_per_second\na,0.5,\nb,2,16\n")
    rows = table(probe.run(option, "--clients=3", "--compute-time=10", "--run-config=rounds=1"))
    times = {row["client"]: (float(row["computing_seconds"]), float(row["download_seconds"])) for row in rows}
    slow_link = (int(rows[0]["bytes_down"]) + 8 * 600) / (2000 * 1428 / 1514)
    assert times == {"0": (20, 0), "1": (5, pytest.approx(slow_link, abs=0.001)), "2": (20, 0)}


def test_a_calibration_stands_in_for_this_machines_times_and_survives_a_rerun(probe):
    (measured := probe.folder / "earlier/flower").mkdir(parents=True)
    computing = {"edge.d0": {"train": {"seconds": 7, "is_per_example": False}}}
    content = {"format": 1, "rounds": 1, "computing": computing, "server_app_seconds": 2}
    (measured / "calibration.json").write_text(
        json.dumps(content | {"message_costs": NO_COSTS | {"client": 1}})
    )
    run = probe.run(
        scenario(probe, {"speed": 0.5}), "--calibration=earlier", "--clients=3", "--run-config=rounds=2"
    )
    assert lengths(run) == [2 + 1 + 14 + 1] * 2
    unmeasured = {
        "message_costs": NO_COSTS,
        "computing": {"edge.d0": {"query": computing["edge.d0"]["train"]}},
    }
    (measured / "calibration.json").write_text(json.dumps(content | unmeasured))
    other = probe.run(scenario(probe, {"speed": 0.5}), "--calibration=earlier", "--clients=3")
    assert other.told.count("no `train` message") == 1 and min(lengths(other)) > 2
    (measured / "calibration.json").unlink()
    assert [each["virtual_seconds"] for each in rerun(run.folder, report=False).rounds] == [18, 18]
    assert (
        "has no flower/calibration.json"
        in probe.run(scenario(probe, {}), "--calibration=earlier", code=2).told
    )
