"""What the provider makes of a scenario, and of Slurm's answers. tests/e2e/slurm has the real thing."""

import os
import shlex
import subprocess

import pytest
from pydantic import ValidationError

from e2cfl.providers.slurm import batch, host_program
from e2cfl.providers.slurm.jobs import Job, cause_of_end
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.slurm.settings import SlurmService, SlurmSettings, cluster_in
from e2cfl.providers.values import Label
from e2cfl.scenario.machines import Machine


def components(*services, **block):
    defaults = SlurmSettings(**block)
    return batch.components_of(
        [
            (Machine("edge", "Client", 1, 1, number, "slurm"), SlurmService(**keys).over(defaults))
            for number, keys in enumerate(services, 1)
        ]
    )


def test_hosts_with_the_same_needs_make_an_ordinary_job_whatever_their_setup():
    options = batch.sbatch_options(components({}, {"setup": "true"}, cpus=4, memory="1.5G"), ["--time=5"])
    assert options == "--time=5 --ntasks=2 --cpus-per-task=4 --mem-per-cpu=384M"


def test_other_needs_make_a_component_which_follows_those_that_would_inherit_its_options():
    special = {"gpus": "a100:2", "qos": "long", "constraint": "a|b", "options": "--exclusive"}
    first, second = batch.sbatch_options(components(special, {}, account="lab", options="--nice"), []).split(
        " : "
    )
    assert first == "--ntasks=1 --cpus-per-task=1 --account=lab --nice"
    assert shlex.split(second)[2:] == [
        *(
            "--gpus-per-task=a100:2",
            "--account=lab",
            "--qos=long",
            "--constraint=a|b",
            "--nice",
            "--exclusive",
        )
    ]


def test_a_service_can_give_up_the_blocks_gpus():
    assert "gpus" not in batch.sbatch_options(components({"gpus": 0}, gpus=1), [])


def test_a_site_of_whole_nodes_is_asked_for_nodes_and_for_no_gpus_or_memory():
    options = batch.sbatch_options(components({}, {}, gpus=2, memory="8G", whole_nodes=True), [])
    assert options == "--ntasks=2 --cpus-per-task=1 --nodes=2 --ntasks-per-node=1"


def test_a_sites_own_option_may_have_an_underscore():
    assert batch.sbatch_options(components({}, options="--gpu_cmode=shared"), []).endswith(
        " --gpu_cmode=shared"
    )


@pytest.mark.parametrize("option", ["--cluster=wice", "--clusters=wice"])
def test_every_command_goes_to_the_named_cluster_or_else_to_the_users(option, monkeypatch):
    monkeypatch.setenv("SBATCH_CLUSTERS", "genius")
    asking, users = "echo $SLURM_CLUSTERS $SBATCH_CLUSTERS", LoginHost(None, None)
    assert LoginHost(None, None, cluster_in(SlurmSettings(options=option).options)).run(asking) == "wice\n"
    assert (users.run(asking), users.cluster(), users.on("").run(asking)) == ("genius\n", "genius", "\n")


@pytest.mark.parametrize(
    ("given", "wanted", "own"),
    [
        # Slurm 20.11 shows each task the GPUs of all.
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, 2, {"CUDA_VISIBLE_DEVICES": "2,3"}),
        ({"CUDA_VISIBLE_DEVICES": "3"}, 1, {"CUDA_VISIBLE_DEVICES": "3"}),
        ({"ROCR_VISIBLE_DEVICES": "5"}, 1, {"ROCR_VISIBLE_DEVICES": "5"}),
        ({"ROCR_VISIBLE_DEVICES": "5"}, 0, {}),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, 0, {"CUDA_VISIBLE_DEVICES": ""}),
    ],
)
def test_the_second_host_of_a_node_sees_its_own_gpus(monkeypatch, given, wanted, own):
    variables = {"SLURM_LOCALID": "1", "SLURMD_NODENAME": "n1", "PATH": ""}
    monkeypatch.setattr(os, "environ", variables | given)
    assert host_program._own_gpus("host", wanted, is_whole_node=False) == own


@pytest.mark.parametrize(
    "keys",
    [
        {"options": "--clusters=a,b"},
        {"options": "--time=5"},
        {"options": "--comment=mine"},
        {"options": "-N 2"},
        {"options": ":"},
        {"memory": 16},
        {"gpus": True},
        {"login": "-oProxyCommand=id"},
        {"scratch": "/scratch/$(id)"},
        {"scratch": "relative"},
    ],
    ids=str,
)
def test_what_would_break_the_job_is_refused(keys):
    with pytest.raises(ValidationError):
        SlurmSettings(**keys)


def test_a_setup_line_that_fails_is_named_as_it_was_written(tmp_path):
    line = "test \"it's\" = '$HOME' # {a} comment"
    script = batch.job_files(components({"setup": ["true", line]}), str(tmp_path))["start.sh"]
    variables = {"SLURM_PROCID": "0", "SLURMD_NODENAME": "n1"}
    done = subprocess.run(
        ["/bin/bash", "-c", script, "-", "job", "0"], env=variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, f"e2cfl: edge.client.1.1 on n1: `{line}` failed\n")


@pytest.mark.parametrize(
    ("states", "log", "cause"),
    [
        ({"CANCELLED", "NODE_FAIL"}, "", "lost a node, which failed"),
        ({"FAILED"}, "*** JOB 7 ON n1 CANCELLED AT 2031-03-24T19:00:00 ***", "failed"),
        ({"COMPLETING"}, "", None),
        (
            {"COMPLETING"},
            "*** JOB 7 ON n1 CANCELLED AT 2031-03-24T19:00:00 ***",
            "was cancelled from outside e2cfl",
        ),
        (
            None,
            "*** JOB 7 ON n1 CANCELLED AT 2031-03-24T19:00:00 DUE TO TIME LIMIT ***",
            "reached its time limit",
        ),
    ],
)
def test_the_cause_of_an_end_comes_from_slurm_or_else_the_log(states, log, cause):
    job = states and Job("7", Label("0" * 12, "me"), frozenset(states), "", "", None, None, False)
    assert cause_of_end(job, log) == cause


def test_scripts_get_neither_our_secrets_nor_what_would_filter_a_listing(monkeypatch):
    for name in ("SCW_SECRET_KEY", "SQUEUE_PARTITION", "SLURM_JOB_ID", "SLURM_CONF"):
        monkeypatch.setenv(name, name)
    here = LoginHost(None, None)
    assert here.run("echo $SCW_SECRET_KEY $SQUEUE_PARTITION $SLURM_JOB_ID $SLURM_CONF") == "SLURM_CONF\n"
    with pytest.raises(ScriptFailed, match=r"^no$"):
        here.run("echo no >&2; false")
