"""The parts of the runtime that need no Flower."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2cfl.runtime.common.host import machine
from e2cfl.runtime.recording import client_states as states
from e2cfl.runtime.simulation.channel import Channel
from e2cfl.runtime.simulation.growth import GrowthWatch


def test_a_model_is_sent_once():
    ours, theirs = socket.socketpair()
    sender, receiver = Channel(ours), Channel(theirs)
    first, second, sizes = b"1" * 20_000, b"2" * 20_000, []
    with ours, theirs:
        for batch in ([[first], [first]], [[first]], [[first], [second]], [[second]], [[first]]):
            sender.send_changes(batch)
            sizes.append(len(theirs.recv(10**6, socket.MSG_PEEK)) // 20_000)
            assert receiver.receive_changes() == batch

    assert sizes == [1, 0, 1, 0, 1]


@given(st.lists(st.tuples(st.integers(0, 5), st.binary(max_size=60))))
def test_states_come_back_from_memory_or_disk(tmp_path_factory, changes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(states, "LARGE_BYTES", 20)
        patch.setattr(states, "MEMORY_BYTES", 40)
        store, expected = states.States(tmp_path_factory.getbasetemp()), dict.fromkeys(range(6), b"")
        for partition, state in changes:
            store.put(partition, state)
            expected[partition] = state
            assert {each: store.get(each) for each in expected} == expected
            assert store.memory_bytes <= 40


def test_a_state_that_is_rewritten_takes_no_more_disk(tmp_path):
    store = states.States(tmp_path)
    for growth in range(100):
        store.put(0, bytes(10**6 + growth))

    assert (store.memory_bytes, store.disk_bytes) == (0, 1_500_000)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("megabytes", "warns"),
    [
        ([100, 120, 140, 160, 180, 200], True),
        ([100, 500, 900, 900, 900, 900, 900], False),
        ([100, 101, 102, 103, 104, 105, 106], False),
        ([100, 200] * 5, False),
    ],
)
def test_only_steady_growth_is_told(megabytes, warns):
    watch = GrowthWatch()

    assert any(watch.warning_after_round(size * 10**6) for size in megabytes) == warns


CGROUP_V2 = {"cpu.max": "50000 100000", "memory.max": "1000", "memory.stat": "anon 300\nfile 600"}
CGROUP_V2 |= {"job/cpu.max": "max 100000", "job/memory.max": "max", "own": "0::/job"}
CGROUP_V1 = {"cpu,cpuacct/job/cpu.cfs_quota_us": "50000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"}
CGROUP_V1 |= {"memory/job/memory.limit_in_bytes": "1000", "memory/job/memory.stat": "rss 1\ntotal_rss 300"}
CGROUP_V1 |= {"own": "4:memory:/job/step\n3:cpu,cpuacct:/job\n1:name=systemd:/"}


@pytest.mark.parametrize("files", [CGROUP_V2, CGROUP_V1])
def test_a_containers_or_a_jobs_limits_count(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")

    assert (machine.cpus(), machine.free_bytes()) == (1, 700)
