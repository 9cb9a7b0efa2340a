"""One tutorial-shaped workflow on the same local hosts: e2cfl, tuned Ansible, pyinfra, and ssh with tar.

    python benchmarks/orchestration.py [--quick] [--case HOSTS,FILES[,MS]] [--runs N] [--ways NAME ...]

e2cfl's time is that of the whole `deploy` command, with its checks and its report. Each way starts with no
connection open and no file of the workflow on a host, and all must leave the same files. The last line is
JSON. `ratio` is how many times sooner e2cfl ends than the fastest peer, in the case where that is least.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from deployed.testbed import BIN, Testbed
from deployed.tutorial import WORK, Tutorial
from spread import ratios, spread


@dataclass(frozen=True)
class Case:
    hosts: int
    files: int
    round_trip_ms: int = 0


CASES = [Case(3, 200), Case(3, 0), Case(20, 200), Case(20, 0), Case(3, 200, 40)]
OWN_WAYS = ("e2cfl", "e2cfl_no_report", "floor")


def take_files(testbed: Testbed, fetched: Path) -> object:
    """Return those on the hosts and those fetched, and remove them."""
    listing = "find . -printf '%p %y %m %u\\n' -type f -exec sha256sum {} + | sort"
    on_hosts = testbed.on(testbed.hosts, f"cd {WORK} && {listing} && rm -r {WORK} && mkdir {WORK}")
    files = {file.relative_to(fetched): file.read_bytes() for file in fetched.rglob("*") if file.is_file()}
    shutil.rmtree(fetched)
    assert len(files) == len(testbed.hosts) + 1 and all(on_hosts)
    return on_hosts, files


def measure(case: Case, runs: int, chosen: list[str] | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, Testbed(Path(folder), case.hosts, egress=False) as testbed:
        tutorial = Tutorial(testbed, case.files)
        testbed.write("scenario/workflow.yaml", tutorial.workflow)
        testbed.run(BIN / "e2cfl", "layers-services", testbed.scenario, testbed.app)
        if case.round_trip_ms:
            testbed.delay(case.round_trip_ms)
        figures = asdict(case) | {"round_trip_ms": testbed.round_trip_ms()}
        testbed.on(testbed.hosts, f"mkdir {WORK}")
        ways = {
            name: way for name, way in tutorial.ways().items() if not chosen or name in (*chosen, *OWN_WAYS)
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        first = None
        for name in [*ways] * runs:
            testbed.close_connections()
            began = time.monotonic()
            fetched = ways[name]()
            seconds[name].append(time.monotonic() - began)
            print(f"{case}, {name}: {seconds[name][-1]:.2f} s", file=sys.stderr)
            files = take_files(testbed, fetched)
            if files != (first := first or files):
                sys.exit(f"{case}: {name} left other files than e2cfl")
    figures["seconds"] = {name: spread(each) for name, each in seconds.items()}
    ours, unreported, floor = map(seconds.pop, OWN_WAYS)
    peers = sorted(seconds, key=lambda name: statistics.median(seconds[name]))
    figures["times_sooner_than"] = {name: ratios(seconds[name], ours) for name in peers}
    figures["without_the_report"] = {name: ratios(seconds[name], unreported) for name in peers}
    return figures | {"times_the_floor": ratios(ours, floor)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the first case, once")
    parser.add_argument("--case", action="append", metavar="HOSTS,FILES[,MS]", help="in place of the usual")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ways", nargs="+", help="these peers alone, such as ansible_mitogen_free pyinfra")
    options = parser.parse_args()
    cases = [Case(*map(int, each.split(","))) for each in options.case or ()] or CASES
    cases, runs = (cases[:1], 1) if options.quick else (cases, options.runs)
    results = [measure(case, runs, options.ways) for case in cases]
    gains = [ratio["median"] for each in results for ratio in each["times_sooner_than"].values()]
    print(json.dumps({"ratio": min(gains, default=None), "cases": results}))


if __name__ == "__main__":
    main()
