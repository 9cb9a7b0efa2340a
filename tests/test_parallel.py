import subprocess
import sys
import threading

import pytest

from e2cfl.system.parallel import in_parallel, pause


def test_results_keep_their_order():
    assert in_parallel(lambda number: pause(number / 100) or number, [3, 1, 2]) == [3, 1, 2]


def test_a_failure_ends_the_waiting_workers_before_it_is_raised():
    started, ended = threading.Event(), []

    def work(fails):
        if fails:
            started.wait(10)
            raise ValueError("the cause")
        try:
            started.set()
            in_parallel(pause, [600])
        finally:
            ended.append(True)

    with pytest.raises(ValueError, match="the cause"):
        in_parallel(work, [False, True])
    assert ended == [True]


def test_two_ctrl_cs_still_wait_for_a_call_that_is_under_way():
    script = """
import os, signal, time
from e2cfl.system import interrupts, parallel

def create(_):
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.5)
    print("created", flush=True)

try:
    with interrupts.handled():
        parallel.in_parallel(create, [1])
except KeyboardInterrupt:
    print("rolling back", flush=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "created\nrolling back\n"
