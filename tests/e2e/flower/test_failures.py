"""A federation that fails says why, exits 1 in good time, and still brings back its logs."""

import pytest

from tests.e2e.flower.federation import AT_WORK, GATE, PATIENCE, SERVER, metrics, until_round_two, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

AGAIN = ("workflow", "launch", "--finalize")


def error_of(project, process):
    output = project.finish(process, code=1, seconds=PATIENCE).stderr
    assert (project.results / "flower/superlink.log").exists()
    assert project.manifest["status"] == "failed"
    return output[output.index("\nscenario/workflow.yaml:") :]


@pytest.mark.parametrize("version", ["1.42.0", "1.25.0"])
def test_remote_errors_come_with_their_cause(project, version):
    write(project, version, hosts=1, run_config={"fails": "server"})
    error = error_of(project, project.start("deploy"))
    assert "server_app.py" in error and "ValueError: the server's plan is mouldy" in error

    write(project, version, hosts=1, run_config={"fails": "clients", "rounds": 10_000})
    error = error_of(project, project.start(*AGAIN))
    assert "Round 1, train: 0 of 1 clients answered" in error
    assert "client_app.py" in error and "the client's data is mouldy" in error


def test_a_dead_server_a_missing_output_and_a_timeout_fail_the_run(project):
    write(project, run_config={"gate": GATE})
    deploy = until_round_two(project.start("deploy"))
    project.on(SERVER, "kill -KILL $(ss -Htlnp 'sport = :9092' | sed 's/.*pid=//; s/,.*//')")
    assert "The SuperLink died" in error_of(project, deploy)
    assert len(metrics(project)) == 1

    write(project, outputs=["model.pt"], run_config={"rounds": 1})
    assert "it did not write model.pt" in error_of(project, project.start(*AGAIN))

    write(project, run_config={"gate": GATE}, timeout=1)
    assert "did not end within 1 s (`timeout`)" in error_of(project, project.start(*AGAIN))


def test_a_node_that_cannot_join_is_named(project):
    cut_off = {"command": "ip -6 route add unreachable fde2:cf1::11"}
    before = {"hosts": "edge.client.1.2", "gather_facts": False, "prepare": [cut_off]}
    write(project, before=[before], join_timeout=35)
    error = error_of(project, project.start("deploy"))
    assert "after 35 s (`join_timeout`): partition 1 on edge.client.1.2." in error
    assert "partition 0" not in error
    assert project.on("all", AT_WORK) == ""
