"""Traces of FedScale and FLASH, against those simulators' own rules."""

import json
import os
import pickle
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.devices import OnlineClients, draw_devices
from e2cfl.runtime.common.formats.packed_traces import Periods, pack
from e2cfl.scenario.traces import read_capacities, read_traces
from e2cfl.traces.convert import convert


def converted(folder, content):
    (folder / "trace").write_bytes(content)
    return convert(folder / "trace", folder / "trace.csv")


def online_clients(folder):
    traces = read_traces(folder / "trace.csv")
    packed = pack(Periods(each.starts, each.ends, each.period) for each in traces)
    return OnlineClients(draw_devices({"a": {"availability": packed}}, ["a"] * len(traces), 0))


@pytest.mark.parametrize(
    ("protocol", "wrap"), [(2, list), (2, np.array), (5, np.array), (4, lambda v: [*np.array(v)])]
)
def test_fedscales_devices_are_online_when_it_says_so(tmp_path, protocol, wrap):
    chance, devices = random.Random(protocol), {}
    for name in range(1, 40):
        period = chance.randrange(30, 90)
        moments = sorted(chance.sample(range(period + 1), 2 * chance.randrange(4)))
        devices[name] = {"active": wrap(moments[::2]), "inactive": wrap(moments[1::2]), "finish_time": period}
    assert converted(tmp_path, pickle.dumps(devices, protocol)).devices == len(devices)
    clients = online_clients(tmp_path)
    for time in (half / 2 for half in range(600)):
        wanted = [
            number
            for number, each in enumerate(devices.values())
            if any(
                a <= time % each["finish_time"] <= b
                for a, b in zip(each["active"], each["inactive"], strict=True)
            )
        ]
        assert clients.at(time) == wanted


def test_fedscales_capacities_become_speeds_and_rates(tmp_path):
    devices = {
        1: {"computation": 80.0, "communication": 2500.5},
        2: {"computation": np.float64(4), "communication": 9},
    }
    assert converted(tmp_path, pickle.dumps(devices)).is_capacity
    assert read_capacities(tmp_path / "trace.csv") == [(1 / 80, 2_500_500), (0.25, 9000)]


def test_a_flash_phone_is_online_while_locked_charging_and_on_wifi(tmp_path):
    def log(*events):
        zero = datetime.fromisoformat("2020-01-02 00:00:00")
        return "".join(f"{zero + timedelta(seconds=at)}\t{word}\n" for at, word in events)

    ready = [(1030, "wifi"), (1035, "screen_lock"), (1040, "battery_charged_on")]
    rest = [(1060, "4G"), (1090, "WIFI"), (1095, "55.0%"), (1110, "screen_unlock"), (1130, "screen_off")]
    logs = [log(*ready, *rest), "no date\twifi", log((5, "wifi"), (9, "4g"))]
    content = {
        str(number): {"guid": f"g{number}", "model": "x", "messages": each}
        for number, each in enumerate(logs)
    }
    assert converted(tmp_path, json.dumps(content).encode()).left_out == 2
    clients = online_clients(tmp_path)
    for time in range(300):
        now = (time - 1030) % 100 + 1030
        assert bool(clients.at(time)) == (1040 <= now <= 1060 or 1090 <= now <= 1110)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pickle.dumps({1: MakesAFolder()}), "would call posix.mkdir"),
        (pickle.dumps({1: {"active": [1]}}), "has no 'finish_time'"),
        (pickle.dumps({1: {"active": [1], "inactive": [2], "finish_time": 9}})[:-9], "cannot convert"),
        (b"client,start,end\n", "cannot convert"),
        (b"{}", "no device"),
    ],
)
def test_anything_else_is_refused_and_runs_no_code(tmp_path, monkeypatch, content, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(E2cflError, match=words):
        converted(tmp_path, content)
    assert [each.name for each in tmp_path.iterdir()] == ["trace"]
