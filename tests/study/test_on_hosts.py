"""Sweeps, seeds and checkpoints on local hosts."""

import json
import os
import shutil
import signal
import time
from functools import partial

import pytest
import yaml

from e2cfl.flower.checkpoints import checkpoint_in, index_of
from tests.e2e.project import eventually
from tests.study.lab import LAYERS, figures_of, folder_of, manifest_of, outcome_of

TASKS = """
- hosts: cloud
  gather_facts: false
  prepare:
    - raw: echo prepare >> /tmp/runs
  launch:
    - raw: echo {{ env_word }} >> /tmp/runs; test {{ env_word }} != bad
  finalize:
    - fetch: {src: /tmp/runs, dest: "{{ working_dir }}/", flat: true}
"""
# Client n adds 10 to the power n, so each loss tells who was drawn. On hosts, round 5 never ends.
LEGACY = """
import flwr

class Site(flwr.client.NumPyClient):
    def __init__(self, number):
        self.number = number

    def fit(self, model, config):
        time.sleep(999 if config["round"] == 5 and "GATE" not in os.environ else 0)
        return [model[0] + 10.0**self.number], 1, {}

def components(context):
    strategy = flwr.server.strategy.FedAvg(
        fraction_fit=0.5,
        fraction_evaluate=0.0,
        initial_parameters=flwr.common.ndarrays_to_parameters([np.zeros(1)]),
        on_fit_config_fn=lambda number: {"round": number},
        evaluate_fn=lambda number, model, config: (float(model[0][0]), {}),
    )
    return flwr.server.ServerAppComponents(strategy=strategy, config=flwr.server.ServerConfig(5))

client = ClientApp(lambda context: Site(context.node_config["partition-id"]).to_client())
server = ServerApp(server_fn=components)
"""


def federation(lab, insecure=False, **more):
    flower = {"clients": "edge", "clients_per_host": 4, "python": str(lab.python), "outputs": "model.npy"}
    flower["insecure"] = insecure
    flower["run_config"] = {"lr": "{{ env_lr | default(0.5) }}"}
    layers = f"environment: {{local: {{egress: false, mounts: [{lab.python.parents[1]}]}}}}{LAYERS}"
    lab.write(yaml.safe_dump([{"hosts": "cloud", "flower": flower, **more}]), layers)


def test_trials_share_one_prepare_and_are_reshaped_only_when_their_links_change(lab):
    lab.write(TASKS, LAYERS, network="networks: {src: cloud, dst: edge, delay: '{{ env_delay }}'}")
    vary = {"env.delay": ["1ms", "30ms"], "env.word": ["bad", "good"]}
    lab.study(
        scenario="scenario", backend="local", vary=vary, exclude={"env.delay": "30ms", "env.word": "bad"}
    )

    done = lab.sweep(code=1)

    folders = [lab.output / row["folder"] for row in lab.rows()]
    assert [row["status"] for row in lab.rows()] == ["failed", "succeeded", "succeeded"]
    assert (folders[-1] / "runs").read_text().split() == ["prepare", "bad", "good", "good"]
    manifests = [*map(manifest_of, folders)]
    assert len({each["deployment"] for each in manifests}) == 1
    assert ["network" in [phase["name"] for phase in each["phases"]] for each in manifests] == [
        True,
        False,
        True,
    ]
    links = [json.loads((each / "network-validate/links.json").read_text())["links"][0] for each in folders]
    assert [each["asked"]["delay_ms"] for each in links] == [1, 1, 30]
    assert links[-1]["measured"][0]["round_trip_ms"] >= 29
    assert "Nothing is left running" in done.stderr
    lab.assert_nothing_is_left()


@pytest.mark.slow
def test_a_deployed_trial_gives_the_model_of_the_simulated_one_and_can_be_run_again(lab):
    federation(lab)
    lab.study(scenario="scenario", vary={"env.lr": 0.25}, seeds=[0, 1], fixed={"run_config.rounds": 2})
    simulated, deployed = (folder_of(lab.sweep("--backend", name)) for name in ("simulate", "local"))

    ours, theirs = ([each / row["folder"] for row in lab.rows(folder=each)] for each in (simulated, deployed))
    assert [*map(outcome_of, ours)] == [*map(outcome_of, theirs)] and outcome_of(ours[0]) != outcome_of(
        ours[1]
    )
    (entry,) = manifest_of(theirs[1])["federations"]
    assert (entry["whole_run_config"]["lr"], entry["whole_run_config"]["strategy"]) == (0.25, "adam")
    assert entry["hardware"].keys() == {"cloud.server.1.1", "edge.client.1.1"}

    for folder in (lab.artifacts, lab.scenario):
        shutil.rmtree(folder)
    assert outcome_of(folder_of(lab.run("rerun", theirs[1]))) == outcome_of(theirs[1])
    lab.assert_nothing_is_left()


@pytest.mark.slow
def test_a_checkpoint_reaches_the_controller_and_resumes_on_new_hosts(lab):
    federation(lab, environment={"GATE": "/closed"})
    process = lab.start("deploy", "--seed=2")

    def has_two_rounds():
        files = [*filter(None, map(checkpoint_in, lab.scenario.glob("2*")))]
        return process.poll() is not None or (files and index_of(files[0])["round"] == 2)

    eventually(has_two_rounds, 300)
    process.kill()
    assert process.wait() == -9, process.err()
    killed = lab.results
    lab.assert_destroy_leaves_nothing()
    # These nodes have no keys, so they are asked which partitions they are.
    federation(lab, insecure=True)

    done = lab.run("deploy", "--resume", killed, "--destroy")

    assert outcome_of(folder_of(done)) == outcome_of(folder_of(lab.simulate("--seed=2")))
    assert "Resuming after round 2" in done.stderr


@pytest.mark.slow
def test_a_seed_fixes_a_legacy_apps_sampling_and_a_burst_of_signals_loses_no_result(lab):
    federation(lab, environment={"http_proxy": "http://127.0.0.1:9", "https_proxy": "http://127.0.0.1:9"})
    with (lab.artifacts / "drift.py").open("a") as source:
        source.write(LEGACY)
    lab.environment["GATE"] = "/"
    simulated = figures_of(folder_of(lab.simulate("--seed=1")))
    process = lab.start("deploy", "--seed=1", "--destroy")
    eventually(lambda: "Round 3 took" in process.err() or process.poll() is not None, 300)

    for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        os.killpg(process.pid, number)
        time.sleep(0.05)
    eventually(lambda: "Finalize" in process.err())
    process.terminate()

    lab.finish(process, code=130)
    assert figures_of(lab.results)[:3] == simulated[:3]
    assert (lab.results / "flower/superlink.log").exists()
    lab.assert_nothing_is_left()


@pytest.mark.slow
def test_after_a_kill_it_takes_its_hosts_over_and_frees_them_even_with_no_trial_left(lab):
    lab.write(TASKS.replace("test {{ env_word }} != bad", "sleep {{ env_word }}"), LAYERS)
    for last in (987, 988):
        lab.study(scenario="scenario", backend="local", vary={"env.word": [0, last]})
        process = lab.start("sweep", "study.yaml")
        eventually(partial(lab.runs, f"sleep {last}"))
        process.kill()
        process.wait()
    assert len({manifest_of(each)["deployment"] for each in lab.attempts}) == 1 and len(lab.attempts) == 3

    lab.study(scenario="scenario", backend="local", vary={"env.word": 0}).sweep()

    assert len(lab.attempts) == 3
    lab.assert_nothing_is_left()
