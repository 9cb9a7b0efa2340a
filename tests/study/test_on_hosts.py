"""Sweeps, seeds and checkpoints on local hosts."""

import json
import shutil
from functools import partial

import pytest
import yaml

from e2cfl.flower.checkpoints import checkpoint_in, index_of
from tests.e2e.project import eventually
from tests.study.lab import LAYERS, folder_of, manifest_of, outcome_of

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
STATELESS = "--run-config=stateful=false"


def federation(lab, **more):
    flower = {"clients": "edge", "clients_per_host": 4, "python": str(lab.python), "outputs": "model.npy"}
    flower["run_config"] = {"stateful": False, "lr": "{{ env_lr | default(0.5) }}"}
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
    federation(lab)

    done = lab.run("deploy", "--resume", killed, "--destroy")

    assert outcome_of(folder_of(done)) == outcome_of(folder_of(lab.simulate("--seed=2", STATELESS)))
    assert "Resuming after round 2; each client's Context.state starts empty" in done.stderr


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
