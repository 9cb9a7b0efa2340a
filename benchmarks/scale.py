"""What ten times the hosts cost: in a whole deployment on local hosts, and in `validate` with `render`.

    python benchmarks/scale.py [--quick] [--runs N]

The peer is e2cfl at a tenth of the size: a `ratio` of 10 or less is growth no faster than the hosts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from deployed.testbed import BIN, SECONDS, Testbed
from deployed.tutorial import WORK, Tutorial
from spread import spread


def controller_megabytes(process: psutil.Process) -> float:
    """Proportional set size of the command and its Ansible, without the hosts and the `ssh` clients."""
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            if each.exe() == process.exe():
                total += each.memory_full_info().pss
    return total / 1e6


def run_once(hosts: int, deploys: bool) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, Testbed(Path(folder), hosts, egress=False) as testbed:
        first = {"hosts": "all", "prepare": [{"file": {"path": WORK, "state": "directory"}}]}
        testbed.write("scenario/workflow.yaml", [first, *Tutorial(testbed, 20).workflow])
        both = [testbed.scenario, testbed.app]
        offline = [["validate", testbed.scenario], ["render", *both, "--output", Path(folder, "rendered")]]
        began, peak = time.monotonic(), 0.0
        for words in [["deploy", *both, "--destroy"]] if deploys else offline:
            with tempfile.TemporaryFile() as output:
                command = subprocess.Popen(
                    [BIN / "e2cfl", *words], env=testbed.environment, stdout=output, stderr=output
                )
                while command.poll() is None and time.monotonic() < began + SECONDS:
                    with suppress(psutil.Error):
                        peak = max(peak, controller_megabytes(psutil.Process(command.pid)))
                    with suppress(subprocess.TimeoutExpired):
                        command.wait(0.5 if deploys else 0.05)
                if command.poll() != 0:
                    command.terminate()
                    output.seek(0)
                    raise RuntimeError(output.read().decode()[-3000:])
        return time.monotonic() - began, peak


def measure(hosts: int, runs: int, deploys: bool) -> dict[str, Any]:
    seconds, megabytes = zip(*(run_once(hosts, deploys) for _ in range(runs)), strict=True)
    figures = {"hosts": hosts, "seconds": spread(seconds), "peak_megabytes": spread(megabytes, 0)}
    print(figures, file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="deploy 2 and 20 hosts once, and not 10 and 100")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    small, runs = (2, 1) if options.quick else (10, options.runs)
    deployed = [measure(hosts, runs, deploys=True) for hosts in (small, 10 * small)]
    rendered = [measure(hosts, runs, deploys=False) for hosts in (100, 1000)]
    ratio = round(deployed[1]["seconds"]["median"] / deployed[0]["seconds"]["median"], 2)
    print(json.dumps({"ratio": ratio, "deploy": deployed, "validate_and_render": rendered}))


if __name__ == "__main__":
    main()
