"""Link rules on local hosts."""

import os
import shutil
import time
from pathlib import Path

import pytest

from tests.e2e.ordinary_user import as_ordinary_user
from tests.e2e.project import THREE_HOSTS
from tests.network.links import (
    ADDRESSES,
    FIRST,
    SECOND,
    SERVER,
    STATE,
    assert_measured,
    has_netem,
    on,
    round_trip_ms,
    saved,
)

RATES = f"""
networks:
  - {{src: cloud, dst: edge, rate: 10mbit}}
  - {{src: cloud, dst: {SECOND}, rate: 100mbit}}
"""
FAR = f"""
networks:
  - {{src: cloud, dst: {FIRST}, delay: 20ms, symmetric: true}}
  - {{src: cloud, dst: {SECOND}, loss: 5%}}
"""
# A cut link takes no time to measure, and no load on the machine can blur it.
CUTS = f"""
networks:
  - {{src: cloud, dst: {FIRST}, loss: 100%}}
  - {{src: cloud, dst: edge, app_conf: open}}
  - {{src: cloud, dst: {SECOND}, loss: 100%, app_conf: closed}}
"""
COUNT_CUTS = """
- hosts: cloud.server.*
  gather_facts: false
  launch:
    - raw: >-
        for to in 12 13; do timeout 2 bash -c "</dev/tcp/10.203.0.$to/22" && printf 'open ' || printf 'cut ';
        done >>/tmp/seen; echo >>/tmp/seen
"""


def send_over_tcp(project, source, destination, address, megabytes):
    """Returns the seconds that it took, with the start of two SSH sessions."""
    on(
        project,
        destination,
        "setsid -f socat -u TCP6-LISTEN:7000,reuseaddr SYSTEM:'wc -c >/tmp/got' >&- 2>&-",
    )
    start = time.monotonic()
    target = f"[{address}]" if ":" in address else address
    on(
        project,
        source,
        f"head -c {megabytes}MB /dev/zero | socat -u - TCP:{target}:7000,retry=100,interval=0.1",
    )
    got = on(project, destination, "until [ -s /tmp/got ]; do sleep 0.05; done; cat /tmp/got; rm /tmp/got")
    assert int(got) == megabytes * 10**6
    return time.monotonic() - start


def queued_bytes(project, host):
    return int(on(project, host, "cat /sys/class/net/e2cfl*/statistics/tx_bytes"))


def phases(project):
    return [(phase["name"], phase["app_conf"]) for phase in project.manifest["phases"]]


def test_two_rates_from_one_source_both_hold_and_nothing_else_is_touched(project):
    project.write(layers=THREE_HOSTS, network=RATES)
    said = project.run("deploy").stderr
    assert f"{SERVER} → {FIRST}  asked  10 Mbit/s" in said
    asked = {(SERVER, FIRST): 10e6, (SERVER, SECOND): 100e6}
    assert {pair: link["asked"]["bits_per_second"] for pair, link in saved(project.results).items()} == asked
    assert_measured(
        project, lambda pair, each: each["bits_per_second"] == pytest.approx(asked[pair], rel=0.1)
    )
    assert send_over_tcp(project, SERVER, FIRST, ADDRESSES[FIRST][1], 2) > 2 * 8 / 10

    before = queued_bytes(project, SERVER)
    assert len(on(project, SERVER, "head -c 20MB /dev/zero")) == 20 * 10**6
    assert queued_bytes(project, SERVER) - before < 10_000
    assert "e2cfl" not in on(project, FIRST, STATE)

    project.run("destroy", "--network")
    assert "e2cfl" not in on(project, SERVER, STATE)
    project.assert_destroy_leaves_nothing()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_delay_and_loss_hold_in_both_families_and_spare_other_pairs(project):
    if not (has_netem() or os.access("/dev/net/tun", os.W_OK)):
        pytest.skip("delay needs netem or /dev/net/tun")
    project.write(layers=THREE_HOSTS, network=FAR)
    project.run("deploy")

    def is_as_asked(pair, each):
        if pair == (SERVER, SECOND):
            deviation = 100 * (0.05 * 0.95 / each["packets"]) ** 0.5
            return each["packets"] >= 2000 and abs(each["loss_percent"] - 5) < 3.5 * deviation
        return each["round_trip_ms"] == pytest.approx(40, rel=0.15) and each["loss_percent"] == 0

    assert saved(project.results).keys() == {(SERVER, FIRST), (FIRST, SERVER), (SERVER, SECOND)}
    assert_measured(project, is_as_asked)
    for family in (0, 1):
        assert round_trip_ms(project, SERVER, ADDRESSES[FIRST][family]) > 38
        # Both hosts have rules, but not with each other.
        assert round_trip_ms(project, FIRST, ADDRESSES[SECOND][family]) < 19

    project.run("destroy", "--network")
    assert round_trip_ms(project, SERVER, ADDRESSES[FIRST][0]) < 19
    assert not project.runs("wirefilter")
    project.assert_destroy_leaves_nothing()


@pytest.mark.slow
def test_each_launch_runs_under_its_own_rules(project):
    project.write(COUNT_CUTS, THREE_HOSTS, network=CUTS)

    def seen():
        return [line.strip() for line in on(project, SERVER, "cat /tmp/seen; rm /tmp/seen").splitlines()]

    project.run("deploy", "--app_conf", "closed,open")
    assert seen() == ["cut cut", "open open"]
    assert [each for each in phases(project) if each[0] in ("network", "launch")] == [
        ("network", None),
        *((name, app_conf) for app_conf in ("closed", "open") for name in ("network", "launch")),
    ]
    assert [len(saved(project.results, name)) for name in (None, "closed", "open")] == [1, 2, 0]
    assert [each["loss_percent"] for each in saved(project.results)[SERVER, FIRST]["measured"]] == [100, 100]

    project.run("layers-services")
    project.run("network")
    project.run("workflow", "launch")
    assert phases(project) == [("provision", None), ("network", None), ("launch", None)]
    project.run("workflow", "launch", "--app_conf", "open")
    project.run("destroy", "--network")
    assert "the links are not shaped" in project.run("workflow", "launch").stderr
    assert seen() == ["cut open", "open open", "open open"]

    project.run("network", "--app_conf", "closed")
    project.write(COUNT_CUTS, THREE_HOSTS, network="networks:")
    project.run("deploy")
    assert seen() == ["open open"]
    assert not (project.results / "network-validate").exists()
    project.assert_destroy_leaves_nothing()


@pytest.mark.slow
def test_every_repeat_is_measured_and_a_failure_half_way_leaves_no_rule(project):
    cut = "networks: {src: cloud, dst: edge, rate: 1mbit, loss: 100%, symmetric: true}"
    project.write(layers=THREE_HOSTS, network=cut)
    project.run("deploy", "--repeat", 1)
    assert [len(saved(results)) for results in sorted(project.scenario.glob("2*"))] == [4, 4]
    project.run("layers-services")
    before = [on(project, host, STATE) for host in ADDRESSES]
    assert "e2cfl" not in "".join(before)

    tc = shutil.which("tc", path="/usr/sbin:/sbin")
    half_way = f'head -n 5 | {tc} "$@"; echo full >&2; exit 1'
    failing = f'#!/bin/sh\nif [ "$1" = -batch ]; then {half_way}; fi\nexec {tc} "$@"'
    on(project, SECOND, f"echo '{failing}' >/usr/local/sbin/tc; chmod 755 /usr/local/sbin/tc")
    assert f"cannot change the links of {SECOND}: full" in project.run("deploy", code=1).stderr
    assert phases(project) == [("provision", None), ("network", None)]
    assert [on(project, host, STATE) for host in ADDRESSES] == before
    project.assert_destroy_leaves_nothing()


@pytest.mark.slow
def test_an_ordinary_user_shapes_rate_and_loss(new_project, request):
    project = as_ordinary_user(new_project, request)
    project.write(
        layers=THREE_HOSTS, network=f"networks: {{src: cloud, dst: {FIRST}, rate: 10mbit, loss: 5%}}"
    )
    project.run("deploy")
    assert_measured(project, lambda _, each: each["bits_per_second"] < 10e6 and 3 < each["loss_percent"] < 7)
    if not has_netem() and not Path("/dev/net/tun").stat().st_mode & 0o006:
        project.write(layers=THREE_HOSTS, network="networks: {default_delay: 5ms, app_conf: far}")
        assert "needs /dev/net/tun" in project.run("deploy", "--app_conf", "far", code=1).stderr
        assert phases(project) == [("provision", None), ("network", None)]
    project.assert_destroy_leaves_nothing()


@pytest.mark.slow
def test_a_shared_rate_is_the_total_in_each_direction_and_local_hosts_have_the_stated_tcp(project):
    rule = "networks: [{src: cloud, dst: edge, rate: 16mbit, shared: true, symmetric: true}]\ntcp: cubic"
    project.write(layers=THREE_HOSTS, network=rule).run("layers-services")
    state = f"{STATE}; tc filter show dev eth0 ingress; ip route; ip -6 route"
    before = [on(project, host, state) for host in ADDRESSES]
    project.run("network")
    assert_measured(project, lambda _, measured: measured["bits_per_second"] > 14e6)
    for host in (FIRST, SECOND):
        for port, work in ((7001, "cat >/dev/null; echo"), (7002, "head -c 3MB /dev/zero")):
            on(project, host, f"setsid -f socat TCP6-LISTEN:{port},reuseaddr SYSTEM:'{work}' >&- 2>&-")
    for command in ("head -c 3MB /dev/zero | socat -t 60 - TCP:$to:7001", "socat -u TCP:$to:7002 -"):
        began = time.monotonic()
        on(project, SERVER, f"for to in 10.203.0.12 [fde2:cf1::13]; do {command} >/dev/null & done; wait")
        # Each would take 1.6 s on a link of its own.
        assert time.monotonic() - began > 3
    usual = on(project, FIRST, "cat /proc/sys/net/ipv4/tcp_congestion_control; ip route get 10.203.0.11")
    assert "cubic" in usual
    project.run("destroy", "--network")
    assert [on(project, host, state) for host in ADDRESSES] == before
