"""What a message costs the server and a client in CPU time, from which `message_costs` has its defaults.

    python benchmarks/message_costs.py [--quick]

A small model gives the cost of a message, and a large one that of a megabyte. CPU time leaves out the waits
for a core, so it holds for a server that has its own. The last line is JSON. `ratio` is the server's default
cost for a small message over the measured one.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from virtual_time.conditions import Condition
from virtual_time.running import rehearse

from e2cfl.scenario.flower import MessageCosts

SMALL, LARGE = 0.01, 20.0


def seconds_of(megabytes: float, runs: int, scratch: Path) -> dict[str, float]:
    condition = Condition((1,) * 4, megabytes, per_host=2, steps=1, rounds=12 if megabytes == SMALL else 5)
    found = [rehearse(condition, scratch).calibration["message_costs"] for _ in range(runs)]
    return {
        side: statistics.median(each[side] + megabytes * each[f"{side}_per_megabyte"] for each in found)
        for side in ("server", "client")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one run of each, and not three")
    runs = 1 if parser.parse_args().quick else 3
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (seconds_of(each, runs, Path(scratch)) for each in (SMALL, LARGE))
    costs = small | {f"{side}_per_megabyte": (large[side] - small[side]) / (LARGE - SMALL) for side in small}
    ratio = round(MessageCosts.model_construct().server / costs["server"], 2)
    print(json.dumps({"ratio": ratio} | {name: float(f"{value:.2g}") for name, value in costs.items()}))


if __name__ == "__main__":
    main()
