"""A deployed round with a model of 102 MB and 4 clients, beside a bare copy of those bytes over TLS.

    python benchmarks/large_model.py [--quick] [--runs N] [--timed-rounds N] [--stock]

The last line is JSON. `ratio` is a round's time over the copy's, so less is better. The server's memory is
the peak PSS of its processes. It exits 1 if the final model is wrong.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from deployed.tls_copy import time_copies
from federation import Federation, environment_with
from spread import ratios, spread

APP = Path(__file__).with_name("deployed") / "large_model"
CLIENTS, MODEL_BYTES = 4, 4 * 25_557_032
ROUND_SECONDS = 600
SAMPLE_SECONDS = 0.05


def measure(python: Path, folder: Path, timed_rounds: int, stock: bool) -> dict[str, float]:
    """Reading the memory slows the server, so that has a round of its own, after those that are timed."""
    rounds = timed_rounds + 2
    with Federation(python, folder, stock=stock, host="::1") as federation:
        federation.start_securely(APP, CLIENTS)
        idle = peak = federation.memory_bytes("server")
        federation.submit(APP, {"num-server-rounds": rounds, "num-clients": CLIENTS}, quorum="all")
        events = federation.wait_for("round", rounds - 1, rounds * ROUND_SECONDS)
        deadline = time.monotonic() + ROUND_SECONDS
        while len(federation.events("round")) < rounds and time.monotonic() < deadline:
            peak = max(peak, federation.memory_bytes("server"))
            time.sleep(SAMPLE_SECONDS)
        federation.wait_for_the_end()
        if (error := float((folder / "server/error.txt").read_text())) > 1e-4:
            sys.exit(f"The final model is wrong by {error}")
    copies = time_copies(MODEL_BYTES, CLIENTS, 5, folder / "server.pem", federation.authority)
    return {
        "round_seconds": statistics.median(event["seconds"] for event in events[1 : rounds - 1]),
        "copy_seconds": statistics.median(copies),
        "server_models": peak / MODEL_BYTES,
        "idle_server_models": idle / MODEL_BYTES,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one run, with one timed round")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--timed-rounds", type=int, default=3)
    parser.add_argument("--stock", action="store_true", help="Flower as it ships, with the same strategy")
    options = parser.parse_args()
    python, runs = environment_with("flower-1.42.0", "flwr==1.42.0"), []
    timed_rounds = 1 if options.quick or options.stock else options.timed_rounds
    for _ in range(1 if options.quick else options.runs):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(python, Path(folder), timed_rounds, options.stock))
        print(runs[-1], file=sys.stderr)
    figures = {name: [run[name] for run in runs] for name in runs[0]}
    ratio = ratios(figures["round_seconds"], figures["copy_seconds"])
    spreads = {name: spread(each) for name, each in figures.items()}
    print(json.dumps({"ratio": ratio["median"], "times_the_copy": ratio, **spreads}))


if __name__ == "__main__":
    main()
