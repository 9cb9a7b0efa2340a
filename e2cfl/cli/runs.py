"""What `status`, `logs`, `destroy` and `gc` show of a run or a sweep, and do to it."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from e2cfl.api.watching import Status, statuses_until_the_end
from e2cfl.cli.display import Display
from e2cfl.detached.record import CONSOLE
from e2cfl.errors import E2cflError, counted
from e2cfl.scenario.problems import short_path
from e2cfl.text import money, table, time_left


def described(status: Status) -> str:
    parts = [
        _progress(status),
        status.seconds_left and f"{time_left(time.time() + status.seconds_left)} left",
    ]
    parts.append(status.cost and f"{money(status.cost)} so far")
    lines = [
        f"{short_path(status.folder)}: {status.state}",
        ", ".join(map(str, filter(None, parts))),
        status.detail,
    ]
    return "\n".join(filter(None, lines))


def listed(statuses: Sequence[Status]) -> str:
    rows = [
        [
            short_path(each.folder),
            each.kind,
            each.state,
            _progress(each),
            each.seconds_left and time_left(time.time() + each.seconds_left),
            each.cost and money(each.cost),
        ]
        for each in statuses
    ]
    return table(["RESULTS", "KIND", "STATE", "PROGRESS", "LEFT", "COST"], rows)


def show_console(folder: Path, follow: bool, lines: int) -> None:
    file, shown = folder / CONSOLE, None
    for status in statuses_until_the_end(folder, None, Display(), longest_pause=2):
        if status.has_ended and not file.exists():
            raise E2cflError(
                f"{short_path(folder)} was not detached, so it has no {CONSOLE}", "see its logs/"
            )
        # Whole lines only. The logs of jobs that run side by side grow in the middle.
        now = Counter(every := file.read_text(errors="replace").split("\n")[:-1] if file.exists() else [])
        new = (every[-lines:] if lines else []) if shown is None else [*(now - shown).elements()]
        click.echo("".join(f"{line}\n" for line in new), nl=False)
        shown = now
        if not follow:
            return


def _progress(status: Status) -> str:
    if status.kind != "sweep":
        return counted(status.rounds_done, "round") if status.rounds_done else ""
    failed = f", {status.trials_failed:,} failed" if status.trials_failed else ""
    return f"{counted(status.trials_done, 'trial')} done{failed}, {status.trials_left:,} to run"
