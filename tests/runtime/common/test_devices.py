import math
import statistics

import pytest

from e2cfl.runtime.common.compute_time import parse_compute_time
from e2cfl.runtime.common.devices import OnlineClients, draw, draw_devices, drops_out
from e2cfl.runtime.common.formats.packed_traces import Periods, pack
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.scenario.traces import read_traces


def draws(distribution, seed=1):
    return [draw(distribution, seed, "speed", client) for client in range(4000)]


def test_each_distribution_has_its_shape():
    uniform = draws({"uniform": [2, 4]})
    assert min(uniform) >= 2 and max(uniform) <= 4 and statistics.mean(uniform) == pytest.approx(3, abs=0.05)
    logs = [*map(math.log, draws({"lognormal": {"median": 0.25, "sigma": 0.8}}))]
    assert (statistics.median(logs), statistics.stdev(logs)) == pytest.approx((math.log(0.25), 0.8), abs=0.05)
    assert statistics.mean(draws({"exponential": 30})) == pytest.approx(30, rel=0.05)
    assert draws({"choice": [1, 1, 1, 5]}).count(5) == pytest.approx(1000, rel=0.1)
    clipped = draws({"exponential": 1, "min": 0.5, "max": 2})
    assert (min(clipped), max(clipped)) == (0.5, 2)


def test_draws_follow_the_seed_and_no_seed_is_seed_0():
    uniform = {"uniform": [0, 1]}
    assert draws(uniform, None) == draws(uniform, 0) != draws(uniform, 1)
    dropped = [drops_out(0.1, 3, client, turn) for client in range(100) for turn in range(100)]
    assert sum(dropped) == pytest.approx(1000, rel=0.1)


def test_periods_give_their_share_of_the_time_at_any_moment():
    periods = {"availability": {"online": {"choice": [10]}, "offline": {"choice": [30]}}}
    online = OnlineClients(draw_devices({"a": periods}, ["a"] * 2000, 0))
    first = online.at(0)
    assert [len(online.at(time)) for time in (0, 7, 33)] == pytest.approx([500] * 3, rel=0.15)
    assert online.at(400) == first


def periods_in(file):
    return [list(zip(each.starts, each.ends, strict=True)) for each in read_traces(file)]


def test_a_trace_repeats_and_periods_that_touch_are_one():
    traces = [[(0, 10), (5, 20), (90, 100)], [(30, 40)], [(0, 100)]]
    devices = draw_devices(
        {"a": None, "b": {"availability": pack(Periods(*zip(*each, strict=True), 100) for each in traces)}},
        [*"abbbb"],
        0,
    )
    assert [each.goes_offline(1) for each in devices] == [math.inf, 20, 1, math.inf, 20]
    assert [each.goes_offline(95) for each in devices[1:4]] == [120, 95, math.inf]
    assert OnlineClients(devices).at(1035) == [0, 2, 3]


@pytest.mark.parametrize(
    "content",
    [
        b"client,start,end\nb,5,9\na,0,1.5\nb,0,2\n",
        b"\xef\xbb\xbfClient, Start, End\r\nb, 5, 9\r\n\r\na, 0, 1.5\r\nb, 0, 2\r\n,,\r\n",
        'end,note,client,start\n9,"x, y",b,5\n1.5,,a,0\n2e0,,b,0'.encode("utf-16"),
    ],
)
def test_a_trace_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert periods_in(tmp_path / "t.csv") == [[(0, 2), (5, 9)], [(0, 1.5)]]


def test_a_trace_may_have_a_title_and_semicolons(tmp_path):
    (tmp_path / "t.csv").write_text("Phones, week 1;;\n\nClient;Start;End\na;0;1,5\n")
    assert periods_in(tmp_path / "t.csv") == [[(0, 1.5)]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("client;start;end\na;0;1,000", "t.csv:2:1.*decimals, or thousands"),
        ("Phones\nclient,start,end\na,0,1\n,2,3", "t.csv:4:1.*names no client"),
        ("a,0,1", "no line names the columns"),
        ("", "no line names the columns"),
        ("client,start,end\n", "no period"),
        ("client,start,end\na,0,1\na,08:00,09:00", "t.csv:3:1.*is not a number"),
        ("client,start,end\na,0,1,5", "4 cells"),
        ("client,start,end\na,5,nan", "no period"),
        ("client,start,end,period\na,0,5,9\na,6,10,9", "t.csv:3:1.*after a repeats"),
        ("client,start,end,period\na,0,5,9\na,6,7,8", "t.csv:3:1.*no period of a"),
    ],
)
def test_a_bad_trace_is_placed(tmp_path, text, words):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InvalidScenario, match=words):
        read_traces(tmp_path / "t.csv")


def test_stated_times():
    assert parse_compute_time("2") == dict.fromkeys(["train", "evaluate", "query"], (2, False))
    wanted = {"train": (0.01, True), "evaluate": (0.5, False), "query": (0, False)}
    for text in ("train=0.01/example evaluate=0.5", "Train = 1e-2s / example, evaluate=.5"):
        assert parse_compute_time(text) == wanted
    for text in ("", "1,5", "-1", "fit=2", "1 2", "2min", "inf"):
        with pytest.raises(ValueError, match="write seconds"):
            parse_compute_time(text)
