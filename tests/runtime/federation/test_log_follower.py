import json
from types import SimpleNamespace

from e2cfl.runtime.common.formats.round_log import DETAIL, plain_line
from e2cfl.runtime.federation import log_follower
from e2cfl.runtime.federation.home import Side
from e2cfl.runtime.federation.log_follower import LOADING, LogFollower


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


def test_only_what_the_app_prints_is_for_the_screen(tmp_path, capsys):
    side = Side(tmp_path)
    follower, failure = LogFollower(side), json.dumps({"event": "Failed", "text": "no quorum"}) + "\n"
    append(follower.log, f"Installed the launcher\n{LOADING}\n\x1b[92mINFO \x1b[0m: round 1\nprinted\n")
    append(side.events, failure[:20])
    follower.catch_up()
    assert not follower.failure
    append(follower.log, "Traceback\n")
    append(side.events, failure[20:])
    follower.catch_up()

    lines = capsys.readouterr().out.splitlines()
    assert (follower.failure, len(lines)) == ("no quorum", 5)
    assert [line for line in lines if not line.startswith("INFO :")] == ["printed"]


def test_waiting_for_nodes_is_timed_and_silence_is_not(tmp_path, monkeypatch):
    side = Side(tmp_path)
    follower = LogFollower(side)

    def at(second, events):
        monkeypatch.setattr(log_follower, "time", SimpleNamespace(monotonic=lambda: second))
        append(side.events, events)
        follower.catch_up()
        return follower.waiting_seconds

    assert [at(second, '{"event": "LacksNodes"}\n') for second in (100, 120, 140)] == [0, 20, 40]
    assert at(5000, "") == 0


def test_flowers_lines_are_details_with_timestamps_too():
    assert plain_line("\x1b[92mINFO 2031-03-24 19:00:00,544\x1b[0m:      [SUMMARY]").startswith(DETAIL)
    assert plain_line("INFO from the app: 2031") == "INFO from the app: 2031"
