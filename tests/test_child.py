import time

from e2cfl.system.child import Child
from tests.e2e.project import eventually
from tests.processes import is_alive


def all_lines(child):
    found, deadline = [], time.monotonic() + 30
    while (lines := child.read_lines()) is not None:
        assert time.monotonic() < deadline
        found += lines
    return found


def test_lines_are_whole_however_they_are_written_and_last_words_are_kept():
    script = (
        r"read name; printf 'hel'; sleep 0.3; printf 'lo %s\r\n10%%\r20%%\n' $name; printf oops >&2; exit 3"
    )
    with Child(["sh", "-c", script]) as child:
        child.send("you")
        assert all_lines(child) == ["hello you", "10%", "20%", "oops"]
        assert child.close(patience=30) == 3


def test_with_a_log_the_output_goes_there_and_half_an_event_is_dropped(tmp_path):
    script = r"echo chatter; printf 'whole\nhal' >&$E2CFL_EVENTS_FD"
    with Child(["bash", "-c", script], log=tmp_path / "log") as child:
        assert all_lines(child) == ["whole"]
    assert (tmp_path / "log").read_text() == "chatter\n"


def test_closing_ends_what_the_child_started():
    with Child(["sh", "-c", "sleep 987 & echo $!; wait"]) as child:
        [pid] = eventually(child.read_lines)
        assert is_alive(int(pid))
    eventually(lambda: not is_alive(int(pid)), 10)
