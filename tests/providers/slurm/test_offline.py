"""What the provider makes of a scenario, and of Slurm's answers. tests/e2e/slurm has the real thing."""

import shlex
import subprocess

import pytest
from pydantic import ValidationError

from e2cfl.providers.slurm import batch
from e2cfl.providers.slurm.jobs import Job, cause_of_end
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.slurm.settings import SlurmService, SlurmSettings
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


@pytest.mark.parametrize(
    "keys",
    [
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
