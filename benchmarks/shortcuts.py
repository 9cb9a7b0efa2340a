"""What each shortcut saves: its benchmark on this checkout, and on a copy from which it is taken out.

    python benchmarks/shortcuts.py [--quick] [--runs N] [--only SHORTCUT ...]

The last line is JSON. `saved` is the share of the time without a shortcut that it saves. `ratio` is the time
without over the time with, for the shortcut where that is least.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[1]
SECONDS = 1800


@dataclass(frozen=True)
class Benchmark:
    command: str
    figure: tuple[str | int, ...]
    """The way to its seconds in the benchmark's JSON."""


@dataclass(frozen=True)
class Shortcut:
    benchmark: Benchmark
    edits: list[tuple[str, str, str]]
    """Each is a file of the package, a text in it, and the text that turns the shortcut off."""


LARGE_MODEL = Benchmark("large_model.py --timed-rounds 1", ("round_seconds",))
TASKS = Benchmark("orchestration.py --case 3,200 --ways e2cfl", ("cases", 0, "seconds", "e2cfl"))
TURNAROUND = Benchmark("turnaround.py --no-peers --only standing", ("standing", "seconds", "e2cfl"))

SHORTCUTS = {
    "transfers": Shortcut(
        LARGE_MODEL,
        [
            ("runtime/speedups/federation.py", 'if release["uses_http"] else None', "if False else None"),
            ("runtime/speedups/federation.py", "app.patch(patches, puller, pusher)", "pass"),
        ],
    ),
    "allocator": Shortcut(
        LARGE_MODEL, [("runtime/federation/allocator.py", "if not is_warm or", "if True or")]
    ),
    "short_tasks": Shortcut(
        TASKS, [("workflow/plugins/shortcuts.py", "if not _runs_warm(task, variables):", "if True:")]
    ),
    "early_ansible": Shortcut(TASKS, [("cli/main.py", "if name in _RUN_ANSIBLE and", "if False and")]),
    "standby": Shortcut(
        TURNAROUND,
        [("runtime/federation/standby/request.py", "(order.warm and order.keep_loaded)", "False")],
    ),
}


@cache
def seconds_of(benchmark: Benchmark, runs: int, edits: tuple[tuple[str, str, str], ...]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("e2cfl", "benchmarks", "artifacts"):
            shutil.copytree(CHECKOUT / name, copy / name)
        (CHECKOUT / ".cache").mkdir(exist_ok=True)
        (copy / ".cache").symlink_to(CHECKOUT / ".cache")
        for name, old, new in edits:
            file = copy / "e2cfl" / name
            if old not in (text := file.read_text()):
                sys.exit(f"{name} no longer has: {old}")
            file.write_text(text.replace(old, new))
        script, *options = benchmark.command.split()
        # Else the first run would compile the package.
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", copy / "e2cfl"], check=True, timeout=SECONDS
        )
        command = [sys.executable, str(copy / "benchmarks" / script), *options, "--runs", str(runs)]
        variables = os.environ | {"PYTHONPATH": folder}
        printed = subprocess.check_output(command, cwd=copy, env=variables, text=True, timeout=SECONDS)
    figure: Any = json.loads(printed.splitlines()[-1])
    for key in benchmark.figure:
        figure = figure[key]
    return dict(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="each benchmark once")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=SHORTCUTS)
    options = parser.parse_args()
    runs, figures, gains = 1 if options.quick else options.runs, {}, []
    for name in options.only or SHORTCUTS:
        shortcut = SHORTCUTS[name]
        on, off = (seconds_of(shortcut.benchmark, runs, edits) for edits in ((), tuple(shortcut.edits)))
        figures[name] = {"on": on, "off": off, "saved": round(1 - on["median"] / off["median"], 2)}
        gains.append(round(off["median"] / on["median"], 2))
        print(name, figures[name], file=sys.stderr)
    print(json.dumps({"ratio": min(gains), **figures}))


if __name__ == "__main__":
    main()
