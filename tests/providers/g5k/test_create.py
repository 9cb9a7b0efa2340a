import math
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2cfl.errors import ProviderError
from e2cfl.providers.g5k.jobs import job_name, label_of
from e2cfl.providers.g5k.settings import PARIS
from e2cfl.providers.values import Label, Login
from tests.providers.g5k.bench import DEPLOY, LABEL, node, service


def test_a_deploy_job_gives_root_behind_the_jump_host_without_running_anything(bench, monkeypatch):
    bench.provider().checks()
    monkeypatch.setattr(subprocess, "Popen", None)
    (host,) = bench.create(**DEPLOY, ipv6=True)
    request = bench.request()
    jump = Login("access.grid5000.fr", "ada", lasting=True)
    assert host.login == Login(node("parasilo-1"), "root", keys=(request.private_key,), jump=jump)
    assert (host.ipv4, host.ipv6) == bench.fake.machines.addresses[node("parasilo-1")]
    assert host.fields == {"__g5k_ipv6_address__": "parasilo-1-ipv6.rennes.grid5000.fr"}
    assert bench.fake.machines.running[node("parasilo-1")]["keys"] == [request.public_key]
    assert list(bench.fake.machines.addresses) == [node("parasilo-1")]


def test_a_node_with_a_gpu_is_meant_to_use_it(bench):
    hosts = bench.create(service("A", cluster="gros") + service("B", cluster="grouille"))
    assert [host.has_gpu for host in hosts] == [False, True]


def test_the_submission_says_all_that_the_scenario_does(bench):
    start = (datetime.now(PARIS) + timedelta(days=2)).strftime("%Y-%m-%d 19:00:00")
    machines = service("A", 2, cluster="gros") + service("B", servers=[node("grouille-2", "nancy")])
    bench.create(machines, env_name="debian12-min", project="fl", monitor="prom_.*", reservation=start)
    assert bench.job.submission == {
        "name": "flower.e2cfl.00112233aabb.ada_at_laptop",
        "resources": "{network_address in ('grouille-2.nancy.grid5000.fr')}/nodes=1"
        "+{cluster='gros'}/nodes=2,walltime=01:30:00",
        "types": ["deploy", "exotic", "monitor=prom_.*"],
        "queue": "default",
        "command": "sleep infinity",
        "project": "fl",
        "reservation": start,
    }


def test_the_walltime_is_an_hour_by_default(bench):
    bench.provider().create(bench.request(walltime=None), bench.journal)
    assert bench.job.walltime == 3600


@pytest.mark.parametrize("written", ["abaca", "production"])
@pytest.mark.parametrize(("cluster", "queue"), [("grele", "abaca"), ("graffiti", "production")])
def test_either_name_of_the_production_queue_works(bench, written, cluster, queue):
    bench.create(cluster=cluster, queue=written)
    assert bench.job.queue == queue


def test_nodes_go_to_machines_in_numeric_order_across_sites_and_around_named_ones(bench):
    machines = service("A", 10) + service("B", cluster="gros") + service("C", servers=[node("parasilo-2")])
    hosts = bench.create(machines, **DEPLOY)
    expected = [node(f"parasilo-{number}") for number in (1, *range(3, 12))]
    assert [host.login.address for host in hosts] == [*expected, node("gros-1", "nancy"), node("parasilo-2")]
    assert sorted(job.site for job in bench.fake.live_jobs()) == ["nancy", "rennes"]


def test_the_users_key_is_installed_too(bench):
    (bench.folder / "mine.pub").write_text("ssh-ed25519 AAAA me@laptop\n")
    bench.create(**DEPLOY, key_name="mine.pub")
    keys = bench.fake.machines.running[node("parasilo-1")]["keys"]
    assert keys == [bench.request().public_key, "ssh-ed25519 AAAA me@laptop"]


@pytest.mark.parametrize("key_name", [None, "~/.ssh/id_rsa.pub"])
def test_the_default_key_is_whichever_the_user_has(bench, key_name):
    (Path.home() / ".ssh").mkdir()
    (Path.home() / ".ssh/id_ed25519.pub").write_text("ssh-ed25519 AAAA me@laptop\n")
    (Path.home() / ".ssh/id_damaged.pub").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    bench.create(**DEPLOY, key_name=key_name)
    assert bench.fake.machines.running[node("parasilo-1")]["keys"][1:] == ["ssh-ed25519 AAAA me@laptop"]


@pytest.mark.parametrize(("key_name", "why"), [("key", "not an OpenSSH public key"), ("none", "cannot read")])
def test_a_private_or_missing_key_is_refused_before_anything_is_sent(bench, key_name, why):
    with pytest.raises(ProviderError, match=why):
        bench.create(**DEPLOY, key_name=key_name)
    assert bench.fake.calls == []


@pytest.mark.parametrize("machines", [service(servers=["x') or 1=1 --"]), service(cluster="a' or 'b")])
def test_users_text_never_reaches_an_oar_expression(bench, machines):
    with pytest.raises(ProviderError):
        bench.create(machines)
    assert [call for call in bench.fake.calls if call.method == "POST"] == []


@given(st.text(), st.text("ab_.@-t", min_size=1, max_size=19))
def test_a_name_is_one_that_oar_takes_and_gives_its_label_back(title, owner):
    label = Label("0123456789ab", owner)
    name = job_name(title * 9, label)
    assert len(name) <= 100
    assert name.isascii() and name.replace(".", "").replace("-", "").replace("_", "").isalnum()
    assert label_of(name) == label


def test_a_long_queue_shows_the_start_times_out_and_keeps_its_place(bench, pauses):
    bench.fake.queue_polls = math.inf
    with pytest.raises(ProviderError, match=r"queue_timeout \(00:05:00\).*expected to start"):
        bench.create(queue_timeout="0:05")
    assert sum(pauses) == pytest.approx(300, abs=1)
    assert f"{datetime.fromtimestamp(bench.job.submitted_at + 600, PARIS):%H:%M}" in bench.progress.waits[-1]
    bench.fake.queue_polls = 0
    bench.provider().create(bench.request(job_name="renamed"), bench.journal)
    assert len(bench.fake.jobs) == 1


def test_the_limit_on_the_queue_counts_from_the_reservation(bench, pauses):
    bench.fake.queue_polls = math.inf
    start = (datetime.now(PARIS) + timedelta(minutes=10)).strftime("%Y-%m-%d %H:%M:%S")
    with pytest.raises(ProviderError, match="queue_timeout"):
        bench.create(queue_timeout="0:01", reservation=start)
    assert sum(pauses) == pytest.approx(660, abs=10)


def test_a_past_reservation_stops_a_new_job_but_not_the_one_that_it_gave(bench):
    past = {"reservation": "2020-01-01 10:00:00"}
    assert "in the past" in bench.provider(**past).quote(bench.request())[0].obstacle
    with pytest.raises(ProviderError, match="in the past"):
        bench.create(**past)
    hosts = bench.create()
    assert bench.provider(**past).quote(bench.request())[0].obstacle == ""
    assert bench.create(**past) == hosts


@pytest.mark.parametrize("knob", ["queue_polls", "deploy_polls"])
def test_a_job_that_ends_ends_the_wait(bench, knob):
    setattr(bench.fake, knob, math.inf)

    def end_it(call, perform):
        if len(bench.fake.calls) == 15:
            bench.fake.end_job(bench.job, "a node was suspected")
        return perform()

    bench.fake.interfere = end_it
    with pytest.raises(ProviderError, match=r"has ended.*a node was suspected"):
        bench.create(**DEPLOY)
    assert len(bench.fake.calls) <= 16


def test_a_job_that_has_ended_is_replaced(bench):
    bench.create(**DEPLOY)
    bench.fake.end_job(bench.job)
    bench.create(**DEPLOY)
    assert [each.id for each in bench.journal.resources()] == [str(bench.job.uid)]
    assert node("parasilo-1") in bench.fake.machines.running


def test_a_cancelled_deployment_ends_the_wait_and_the_next_call_starts_another(bench):
    def cancel(call, perform):
        for deployment in bench.fake.deployments[:1]:
            deployment["status"] = "canceled"
        return perform()

    bench.fake.interfere = cancel
    with pytest.raises(ProviderError, match="was cancelled"):
        bench.create(**DEPLOY)
    bench.create(**DEPLOY)
    assert [each["status"] for each in bench.fake.deployments] == ["canceled", "terminated"]


def test_a_deployment_that_never_ends_times_out_and_is_taken_up_again(bench):
    bench.fake.deploy_polls = math.inf
    with pytest.raises(ProviderError, match="has not ended after 30 minutes"):
        bench.create(**DEPLOY)
    bench.fake.deploy_polls = 1
    bench.create(**DEPLOY)
    assert len(bench.fake.deployments) == 1


def test_only_failed_nodes_are_deployed_again_and_none_is_dropped(bench):
    bench.fake.deploy_failures[node("parasilo-2")] = 2
    hosts = bench.create(service(quantity=3), **DEPLOY)
    assert [len(each["nodes"]) for each in bench.fake.deployments] == [3, 1, 1]
    assert {host.login.address for host in hosts} == bench.fake.machines.running.keys()
    assert bench.create(service(quantity=3), **DEPLOY) == hosts
    assert len(bench.fake.deployments) == 3


def test_a_node_that_keeps_failing_is_an_error(bench):
    bench.fake.deploy_failures["*"] = math.inf
    with pytest.raises(ProviderError, match=r"failed 3 times on parasilo-1\.rennes"):
        bench.create(service(quantity=2), **DEPLOY)


def test_another_system_is_installed_when_the_scenario_names_one(bench):
    bench.create(**DEPLOY)
    bench.create(env_name="debian12-big")
    assert [each["environment"] for each in bench.fake.deployments] == ["debian12-min", "debian12-big"]


def test_an_unknown_system_is_reported_in_kadeploys_words(bench):
    with pytest.raises(ProviderError, match="the environment does not exist"):
        bench.create(env_name="debian99")


def test_fewer_nodes_than_asked_is_an_error(bench):
    bench.fake.nodes_lost = 1
    with pytest.raises(ProviderError, match=r"holds 2 of the 3 nodes.*cloud\.server\.1\.3"):
        bench.create(service(quantity=3), **DEPLOY)


def test_a_job_of_another_type_is_neither_used_nor_killed(bench):
    bench.create()
    before = bench.fake.inventory()
    with pytest.raises(ProviderError, match="another `job_type`"):
        bench.create(**DEPLOY)
    assert bench.fake.inventory() == before


def test_a_refused_submission_leaves_the_journal_empty(bench):
    with pytest.raises(ProviderError, match="not enough resources"):
        bench.create(service(quantity=28))
    assert bench.journal.resources() == []


def test_a_deployment_with_the_same_job_name_gets_its_own_job(bench):
    first = bench.create()
    other = bench.request(label=replace(LABEL, deployment="ffffffffffff"))
    second = bench.provider().create(other, type(bench.journal)())
    assert first[0].login.address != second[0].login.address
