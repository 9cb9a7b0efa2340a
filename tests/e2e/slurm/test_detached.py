"""Sweeps and runs whose loop is in the job, with nothing left on the submitting side."""

import json
import subprocess
from collections import Counter

import pytest
import yaml

from tests.e2e.project import eventually
from tests.e2e.slurm.cluster import ADMIN, COLLEAGUE, GATE, beyond_ci, write_federation
from tests.e2e.test_quickstart import assert_trained
from tests.study.lab import LEDGER, Lab, figures_of, folder_of, manifest_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

SIXTEEN = {"clients": 1, "vary": {"run_config.gain": [1, 2, 3, 4]}, "seeds": [0, 1, 2, 3]}
PREEMPT = "sbatch -p urgent -N2 --exclusive -o /dev/null --wrap true"
FINISHED = "/scratch/researcher/finished"


@pytest.fixture
def lab(cluster, tmp_path):
    lab = Lab(tmp_path, LEDGER)
    lab.environment["SCW_SECRET_KEY"] = "11111111-2222-3333-4444-555555555555"
    cluster.run(f"rm -f {FINISHED}")
    yield lab
    lab.close()


def write_hosts(lab, cluster, quantity=1, **block):
    layers = [{"name": "hpc", "services": [{"name": "Worker", "quantity": quantity}]}]
    text = yaml.safe_dump({"environment": {"slurm": cluster.block | block}, "layers": layers})
    (lab.folder / "hosts").mkdir(exist_ok=True)
    (lab.folder / "hosts/layers_services.yaml").write_text(text)


def submit(lab, *options, pause=0, **keys):
    keys = SIXTEEN | {"fixed": {"run_config.pause": pause}, "simulate": {"run_on": "hosts"}} | keys
    return lab.study(**keys).sweep("--detach", *options)


def status_of(lab, folder="study-results"):
    return json.loads(lab.run("status", folder, "--json").stdout)


def close_the_laptop(lab, cluster):
    subprocess.run(
        ["ssh", "-F", cluster.block["ssh_config"], "-O", "exit", "local-slurm"], check=True, timeout=60
    )
    for process in lab.processes():
        process.kill()


def assert_all_sixteen_are_right(lab):
    rows = [(row["run_config.gain"], row["n"], row["mean"], row["sd"]) for row in lab.rows("table.csv")]
    assert rows == [(str(gain), "4", f"{3 * gain + 1.5:g}", "1.29099444874") for gain in (1, 2, 3, 4)]
    ended = Counter(each.parent.name for each in lab.attempts if manifest_of(each)["status"] == "succeeded")
    assert list(ended.values()) == [1] * 16


def running(cluster):
    return [job for job, state in cluster.jobs().items() if state == "RUNNING"]


def has_results(cluster):
    return cluster.run("find /scratch/researcher/e2cfl/deployments -name checkpoint.zip | head -n 1")


def test_a_sweep_ends_with_the_submitter_gone_and_gives_the_table_of_an_attached_one(cluster, lab):
    write_hosts(lab, cluster, cpus=2)
    blocker = cluster.colleagues_job("-N2 --exclusive")
    done = submit(lab, f'--on-finish=echo $E2CFL_STATE $(wc -l <"$E2CFL_FOLDER/trials.csv") >{FINISHED}')

    assert folder_of(done) == lab.output and status_of(lab)["state"] == "queued"
    assert "another sweep is at work" in lab.sweep(code=1).stderr
    assert (
        cluster.run(
            f"grep -rl {lab.environment['SCW_SECRET_KEY']} /scratch/researcher/e2cfl/deployments; true"
        )
        == ""
    )
    lab.edit("ledger.py", "SCALE = 1", "SCALE = 100")
    close_the_laptop(lab, cluster)
    cluster.run(f"scancel {blocker}", COLLEAGUE)
    eventually(lambda: not cluster.jobs(), 600)
    assert cluster.run(f"cat {FINISHED}") == "succeeded 17" and not lab.attempts

    lab.run("wait", "study-results")
    assert_all_sixteen_are_right(lab)
    assert status_of(lab).items() >= {"state": "succeeded", "trials_done": 16, "trials_left": 0}.items()
    assert "16/16" in lab.run("logs", "study-results", "-n", 100).stdout
    cluster.assert_nothing_is_left()
    lab.edit("ledger.py", "SCALE = 100", "SCALE = 1")
    table = lab.rows("table.csv")
    assert "16 of 16 trials done already" in lab.study(**SIXTEEN, simulate={}).sweep().stderr
    assert lab.rows("table.csv") == table


@beyond_ci
def test_it_outlives_its_time_limit(cluster, lab):
    write_hosts(lab, cluster, cpus=2, walltime="00:01:00")
    submit(lab, pause=4.5)
    lab.run("wait", "study-results", seconds=900)

    assert_all_sixteen_are_right(lab)
    assert (lab.output / "console.log").read_text().count(" begins") >= 3
    assert any(manifest_of(each)["trials"][0]["resumes"] for each in lab.attempts)
    cluster.assert_nothing_is_left()


@beyond_ci
@pytest.mark.parametrize(
    "trouble", [PREEMPT, "scontrol update nodename=$(squeue -h -t R -o %N) state=down reason=test"]
)
def test_it_outlives_a_preemption_and_a_failed_node(cluster, lab, trouble):
    write_hosts(lab, cluster, quantity=2, constraint="large" if trouble != PREEMPT else None)
    submit(lab, pause=0.7)
    eventually(lambda: has_results(cluster), 300)
    cluster.run(trouble, ADMIN)
    cluster.run("scontrol update nodename=node2 state=resume", ADMIN, check=False)
    lab.run("wait", "study-results", seconds=900)

    assert_all_sixteen_are_right(lab)
    assert (lab.output / "console.log").read_text().count(" begins") == 2
    cluster.assert_nothing_is_left()


@beyond_ci
def test_three_jobs_share_the_trials_and_one_may_be_cancelled(cluster, lab):
    write_hosts(lab, cluster)
    submit(lab, pause=1, jobs=3)
    eventually(lambda: len(running(cluster)) == 3 and has_results(cluster), 300)
    cluster.run(f"scancel {running(cluster)[1]}")
    lab.run("wait", "study-results", seconds=900)

    assert_all_sixteen_are_right(lab)
    cluster.assert_nothing_is_left()


@beyond_ci
def test_jobs_share_a_search(cluster, lab):
    write_hosts(lab, cluster)
    search = {
        "metric": "accuracy",
        "seeds": [9],
        "trials": 12,
        "ranges": {"run_config.gain": {"low": 0, "high": 1}},
    }
    submit(lab, jobs=2, vary={}, search=search, seeds=[0, 1])
    lab.run("wait", "study-results", seconds=900)

    best = max(float(row["run_config.gain"]) for row in lab.rows())
    assert len(lab.attempts) == 14 and float(lab.rows("table.csv")[0]["mean"]) == pytest.approx(
        3 * best + 0.5
    )
    assert (lab.output / "best.yaml").exists()


@beyond_ci
def test_a_job_that_makes_no_progress_has_no_successor(cluster, lab):
    write_hosts(lab, cluster, walltime="00:01:00")
    submit(lab, pause=100, vary={}, seeds=[0])
    assert (
        "no run finished and no new checkpoint"
        in lab.run("wait", "study-results", code=1, seconds=900).stderr
    )
    assert len(lab.attempts) == 1
    cluster.assert_nothing_is_left()


@beyond_ci
@pytest.mark.parametrize("when", ["queued", "starting", "running"])
@pytest.mark.parametrize("command", [("stop", "study-results"), ("destroy", "hosts")])
def test_it_can_be_ended_at_any_moment(cluster, lab, when, command):
    write_hosts(lab, cluster)
    other = cluster.colleagues_job("-N2 --exclusive" if when == "queued" else "")
    submit(lab, pause=1, jobs=2)
    eventually(lambda: when != "running" or has_results(cluster), 300)

    lab.run(*command)
    assert cluster.jobs() == {} and cluster.jobs("colleague") == {other: "RUNNING"}
    assert status_of(lab)["state"] == "interrupted" and (when != "running" or lab.attempts)
    lab.run("wait", "study-results", code=130)
    cluster.run(f"scancel {other}", COLLEAGUE)
    cluster.assert_nothing_is_left()


@beyond_ci
def test_a_simulation_goes_on_in_the_next_job(cluster, lab):
    write_hosts(lab, cluster)
    options = ("artifacts", "--clients=1", "--seed=0", "--run-config=rounds=20 pause=0.5")
    results = folder_of(lab.run("simulate", *options, "--run-on=hosts", "--detach"))
    eventually(lambda: has_results(cluster), 300)
    cluster.run(PREEMPT, ADMIN)
    lab.run("wait", results, seconds=900)

    assert [each["server_metrics"]["accuracy"] for each in figures_of(results)] == list(range(1, 21))
    assert manifest_of(results)["trials"][0]["resumes"] and manifest_of(results)["artifacts_dir"] == str(
        lab.artifacts
    )
    cluster.assert_nothing_is_left()


@beyond_ci
def test_a_setup_that_fails_ends_the_chain_and_says_why(cluster, lab):
    write_hosts(lab, cluster, setup="false")
    submit(lab)
    assert "`false` failed" in lab.run("wait", "study-results", code=1).stderr
    cluster.assert_nothing_is_left()


@beyond_ci
def test_the_quickstart_trains_and_frees_its_job_with_the_submitter_gone(cluster, project):
    project.run("init")
    file = project.scenario / "layers_services.yaml"
    file.write_text(file.read_text().replace("  local:\n", f"  slurm: {json.dumps(cluster.block)}\n"))
    results = folder_of(project.run("deploy", "--detach", seconds=800))
    close_the_laptop(project, cluster)
    eventually(lambda: not cluster.jobs(), 600)

    project.run("wait", results)
    assert_trained(project)
    cluster.assert_nothing_is_left()


@beyond_ci
def test_a_deployment_goes_on_in_the_next_job(cluster, project):
    write_federation(project, cluster.layers())
    results = folder_of(project.run("deploy", "--detach", seconds=800))
    eventually(
        lambda: cluster.run("find /scratch/researcher/e2cfl/deployments/*/files -name checkpoint.zip"), 300
    )
    cluster.run(f"{PREEMPT}; while squeue -h -p urgent | grep -q .; do sleep 1; done; touch {GATE}", ADMIN)
    project.run("wait", results, seconds=900)

    assert [each["round"] for each in figures_of(results)] == [1, 2, 3] and manifest_of(results)["trials"][0][
        "resumes"
    ]
    cluster.assert_nothing_is_left()
