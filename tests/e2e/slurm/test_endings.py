"""Every way in which a job ends before its run does."""

import os
import shutil
import signal
from contextlib import suppress

import psutil
import pytest

from tests.e2e.flower.federation import metrics, until_round_two
from tests.e2e.project import eventually
from tests.e2e.slurm.cluster import ADMIN, COLLEAGUE, GATE, beyond_ci, write_federation

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# It leaves a process that has no parent, has a session of its own, and ignores SIGTERM.
STUBBORN = f"""
- hosts: all
  gather_facts: false
  launch:
    - shell: (trap '' TERM; setsid sleep 901 >/dev/null 2>&1 </dev/null &); touch {GATE}; sleep 902
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
def test_destroy_leaves_nothing_after_an_interruption_and_spares_other_jobs(cluster, project, state, number):
    theirs = cluster.colleagues_job("--nodelist=node1 --ntasks=" + ("3" if state == "PENDING" else "1"))
    deploy = project.write(STUBBORN, cluster.layers(cpus=2, hosts_per_node=1)).start("deploy")
    if state == "PENDING":
        eventually(lambda: "is pending (Resources)" in deploy.err())
    else:
        eventually(lambda: cluster.run(f"ls {GATE}", check=False))
    assert [*cluster.jobs().values()] == [state]
    os.killpg(deploy.pid, number)
    project.finish(deploy, code=130 if number == signal.SIGINT else -number)

    project.assert_destroy_leaves_nothing()
    cluster.assert_nothing_is_left()
    assert cluster.jobs("colleague") == {theirs: "RUNNING"}


@beyond_ci
def test_a_waiting_job_is_found_again_and_gc_cancels_it_alone(cluster, project):
    theirs = cluster.colleagues_job("--nodes=2 --exclusive")
    by_hand = cluster.run("sbatch --parsable -o /dev/null -J e2cfl --wrap true")
    project.write("[]", cluster.layers(queue_timeout="0:00:01"))
    assert "would start 2" in project.run("plan").stdout
    assert "the job keeps its place" in project.run("deploy", code=1).stderr
    (ours,) = cluster.jobs().keys() - {by_hand}
    assert f"attached again to job {ours}" in project.run("deploy", code=1).stderr

    deployment, tag = project.manifest["deployment"], cluster.run(f"squeue -h -j {ours} -o %k")
    lookalike = cluster.run(f"sbatch --parsable -o /dev/null --comment {tag} --wrap true", COLLEAGUE)
    shutil.rmtree(project.state)
    assert f"job e2cfl-{deployment}" in project.run("gc", "--yes").stdout and ours in cluster.jobs()
    project.run("gc", deployment, "--yes")
    assert [*cluster.jobs()] == [by_hand] and cluster.jobs("colleague").keys() == {theirs, lookalike}


ENDINGS = {
    "scancel": ("scancel -u researcher", "was cancelled from outside e2cfl"),
    "pre-emption": ("sbatch -p urgent -N2 --exclusive -o /dev/null --wrap true", "was pre-empted"),
    "failed node": ("scontrol update nodename=node2 state=down reason=test", "lost a node, which failed"),
    "time limit": ("true", "the time limit on slurm is at"),
}


@beyond_ci
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_run_fails_with_the_cause_and_resume_finishes_it(cluster, project, ending):
    command, cause = ENDINGS[ending]
    limit = {"walltime": "0:01", "finalize_margin": "0:00:15"} if ending == "time limit" else {}
    write_federation(project, cluster.layers(hosts_per_node=1, environment=limit))
    deploy = until_round_two(project.start("deploy"))
    first = project.results
    eventually((first / "flower/checkpoint.zip").exists)
    cluster.run(command, ADMIN)
    errors = project.finish(deploy, code=1).stderr
    assert (
        cause in errors and f"--resume scenario/{first.name}" in errors and "Training goes on" not in errors
    )
    (launch,) = [phase for phase in project.manifest["phases"] if phase["name"] == "launch"]
    assert project.manifest["status"] == "failed" and cause in launch["errors"][0]["message"]
    if limit:
        assert len(metrics(project)) == 1
        eventually(lambda: not project.status())
    else:
        assert cause in project.run("status").stdout

    cluster.run(f"scontrol update nodename=node2 state=resume; touch {GATE}", ADMIN)
    errors = project.run("deploy", "--resume", first, "--destroy").stderr
    assert "Round 1 took" not in errors and [each["round"] for each in metrics(project)] == [1, 2, 3]
    cluster.assert_nothing_is_left()


@beyond_ci
def test_a_silent_node_is_waited_on_until_slurm_calls_it_failed(own_cluster, project):
    cluster = own_cluster
    project.environment["E2C_SILENCE_SECONDS"] = "6"
    workflow = "- {hosts: edge, gather_facts: false, launch: [{shell: 'echo waiting; sleep 900'}]}"
    deploy = project.write(workflow, cluster.layers(hosts_per_node=1)).start("deploy")
    eventually(lambda: "| waiting" in deploy.err())
    outage = "sleep 2; ip link set eth0 down"
    cluster.run(f"srun -w node2 setsid -f sh -c 'exec >/dev/null 2>&1; {outage}'", ADMIN)
    eventually(lambda: "node2 does not answer; Slurm has yet to say why" in deploy.err())
    cluster.run("scontrol update nodename=node2 state=down reason=silent", ADMIN)
    assert "lost a node, which failed" in project.finish(deploy, code=1).stderr
    project.assert_destroy_leaves_nothing()


@beyond_ci
def test_the_watchdog_stops_a_run_that_waits_elsewhere_for_hosts_that_are_gone(cluster, project):
    layers = cluster.layers({"environment": "local"}, environment={"local": {"egress": False}})
    workflow = "- {hosts: cloud, gather_facts: false, launch: [{shell: 'echo waiting; sleep 900'}]}"
    deploy = project.write(workflow, layers).start("deploy")
    eventually(lambda: "| waiting" in deploy.err())
    cluster.run("scancel -u researcher")
    assert "was cancelled from outside e2cfl" in project.finish(deploy, code=1).stderr
    project.assert_destroy_leaves_nothing()


@beyond_ci
def test_destroy_first_fetches_what_a_job_left_that_ended_while_nobody_watched(cluster, project):
    write_federation(project, cluster.layers())
    deploy = until_round_two(project.start("deploy"))
    # As if the laptop were switched off.
    for process in project.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    project.finish(deploy, code=-signal.SIGKILL)
    cluster.run(f"touch {GATE}")
    eventually(lambda: cluster.run("find /scratch/researcher/e2cfl/deployments -path '*/seen/3.json'"))
    cluster.run("scancel -u researcher")
    eventually(lambda: not cluster.jobs())

    (project.results / "recovered").touch()
    assert "destroy --no-fetch" in project.run("destroy", code=1).stderr
    (project.results / "recovered").unlink()
    assert "recovered" in project.run("destroy").stderr
    project.assert_nothing_is_left()
    cluster.assert_nothing_is_left()
    assert [each["round"] for each in metrics(project)][:2] == [1, 2]
    files = [file for file in project.results.glob("recovered/**/*") if file.is_file()]
    assert {"3.json", "superlink.log"} <= {file.name for file in files}
    assert [file for file in files if b"PRIVATE KEY" in file.read_bytes()] == []
    assert "Round 1 took" not in project.run("deploy", "--resume", project.results, "--destroy").stderr
    assert [each["round"] for each in metrics(project)] == [1, 2, 3]


@beyond_ci
def test_no_fetch_abandons_what_a_job_left(cluster, project):
    project.write("[]", cluster.layers()).run("layers-services")
    project.run("workflow", "launch")
    cluster.run("scancel -u researcher")
    eventually(lambda: not cluster.jobs())
    (project.results / "recovered").touch()
    project.run("destroy", code=1)
    project.run("destroy", "--no-fetch")
    project.assert_nothing_is_left()
    cluster.assert_nothing_is_left()
