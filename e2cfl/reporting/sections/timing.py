"""Where the time went: phases, rounds and each host's tasks."""

from collections.abc import Iterator, Sequence

from e2cfl.reporting.content import Cell, Column, Data, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import BLACK, BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION, Axis
from e2cfl.reporting.drawing.lanes import MOST_LANES, Block, Paint, timeline
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.text import TIME, duration
from e2cfl.results.manifest import PhaseEntry

SINCE_START = Axis("Time since the run began", TIME, from_zero=True)
_LONGEST_TASKS = 8
_PAINTS = {
    "provision": Paint(ORANGE),
    "network": Paint("#f0e442"),
    "prepare": Paint(SKY),
    "launch": Paint(BLUE, "#fff"),
    "simulate": Paint(BLUE, "#fff"),
    "finalize": Paint(PURPLE),
    "other": Paint("#c4c9d0"),
    "round": Paint(GREEN, "#fff"),
    "failed": Paint(VERMILION, "#fff"),
    "interrupted": Paint(BLACK, "#fff"),
}


def timing(run: DetailedRun) -> Section:
    section = Section("Time")
    lanes = [("phases", list(_phases(run))), ("rounds", list(_rounds(run))), *_tasks(run).items()]
    if lanes := [(label, blocks) for label, blocks in lanes if blocks]:
        svg = timeline(lanes[:MOST_LANES], _PAINTS, SINCE_START)
        note = "Point at a bar for its name." + " The other hosts are in the CSV." * (len(lanes) > MOST_LANES)
        section.figures.append(Figure("timeline", "Timeline", svg, note, wide=True))
    phases = run.manifest.phases
    tasks = sorted(
        ((phase, task) for phase in phases for task in phase.tasks), key=lambda pair: -pair[1].seconds
    )
    columns = [Column("task", "Task"), Column("phase", "Phase"), Column("seconds", "Time", duration)]
    rows = [(task.name, _title(phase), task.seconds) for phase, task in tasks[:_LONGEST_TASKS]]
    section.tables.append(PageTable("longest-tasks", "Longest tasks", columns, rows))
    keys = ("phase", "app_conf", "task", "host", "status", "start_seconds", "seconds")
    section.data.append(Data("timeline", keys, _rows(run)))
    return section


def _title(phase: PhaseEntry) -> str:
    return f"{phase.name} {phase.app_conf}" if phase.app_conf else phase.name


def _kind(phase: PhaseEntry, status: str) -> str:
    if status in ("failed", "unreachable", "interrupted"):
        return "interrupted" if status == "interrupted" else "failed"
    return phase.name if phase.name in _PAINTS else "other"


def _phases(run: DetailedRun) -> Iterator[Block]:
    for phase in run.manifest.phases:
        start = phase.started.timestamp() - run.origin
        length = "its end is unknown" if phase.seconds is None else duration(phase.seconds)
        tip = f"{_title(phase)}: {phase.status}, {length}"
        yield Block(_title(phase), start, start + (phase.seconds or 0), _kind(phase, phase.status), tip)


def _rounds(run: DetailedRun) -> Iterator[Block]:
    for training in run.trainings:
        federation = run.federation_of(training)
        server = run.monitoring.index.hosts.get((federation and run.server_of(federation)) or "")
        origin = run.origin + (server.clock_offset_seconds if server else 0)
        for each in training.rounds:
            start, tip = each.started - origin, f"round {each.number}: {duration(each.seconds)}"
            # A run that attached to a training did not see its first rounds.
            if start + each.seconds > 0:
                yield Block(str(each.number), max(start, 0), start + each.seconds, "round", tip)


def _tasks(run: DetailedRun) -> dict[str, list[Block]]:
    lanes: dict[str, list[Block]] = {host.name: [] for host in run.manifest.hosts}
    for phase in run.manifest.phases:
        for task in phase.tasks:
            start = task.started.timestamp() - run.origin
            for host, outcome in task.hosts.items():
                if outcome.status != "skipped":
                    tip = f"{task.name}: {outcome.status}, {duration(outcome.seconds)}"
                    block = Block(
                        task.name, start, start + outcome.seconds, _kind(phase, outcome.status), tip
                    )
                    lanes.setdefault(host, []).append(block)
    return lanes


def _rows(run: DetailedRun) -> Iterator[Sequence[Cell]]:
    for phase in run.manifest.phases:
        start = round(phase.started.timestamp() - run.origin, 3)
        yield phase.name, phase.app_conf, None, None, phase.status, start, phase.seconds
        for task in phase.tasks:
            start = round(task.started.timestamp() - run.origin, 3)
            for host, outcome in task.hosts.items():
                yield phase.name, phase.app_conf, task.name, host, outcome.status, start, outcome.seconds
