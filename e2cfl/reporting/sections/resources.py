"""What the hosts, their GPUs and a simulation's workers used, energy included."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

from e2cfl.reporting.content import Cell, Column, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import BLUE, Axis
from e2cfl.reporting.drawing.lanes import Bar, bar_chart
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.reading.samples import Series
from e2cfl.reporting.sections.traces import Trace, trace_figure
from e2cfl.reporting.text import BIT_RATE, BYTE_RATE, BYTES, amount, duration

IDLE_BELOW_PERCENT = 5
_SIZE = partial(amount, units=BYTES)
_PERCENT = ((1, "%"),)
# Column: the figure's name, its title, its units, and the factor that leads to them.
_HOST_FIGURES = {
    "cpu_percent": ("cpu", "CPU", _PERCENT, 1),
    "memory_bytes": ("memory", "Memory", BYTES, 1),
    "received_bytes_per_second": ("network-received", "Network, received", BIT_RATE, 8),
    "sent_bytes_per_second": ("network-sent", "Network, sent", BIT_RATE, 8),
    "read_bytes_per_second": ("disk-read", "Disk, read", BYTE_RATE, 1),
    "written_bytes_per_second": ("disk-written", "Disk, written", BYTE_RATE, 1),
}
_GPU_FIGURES = {
    "use_percent": ("gpu-use", "GPU use", _PERCENT),
    "memory_bytes": ("gpu-memory", "GPU memory", BYTES),
}
# Kwollect's meters of a whole node, best first. Its other metrics may measure one part.
_NODE_METERS = ("wattmetre_power_watt", "pdu_outlet_power_watt", "bmc_node_power_watt")


def hosts(run: DetailedRun) -> Section:
    section, sampled = Section("Resources"), run.monitoring.hosts
    for column, (name, title, units, factor) in _HOST_FIGURES.items():
        traces = [Trace(host, host, columns[column]) for host, columns in sampled.items()]
        section.figures += trace_figure(run, name, title, Axis(title, units, from_zero=True), traces, factor)
    section.note = "Launch phases are shaded."
    columns = [
        Column("host", "Host"),
        Column("cores", "Cores"),
        Column("mean_cpu_percent", "Mean CPU (%)"),
        Column("peak_memory_bytes", "Peak memory", _SIZE),
        *(
            Column(f"{verb}_bytes", verb.capitalize(), _SIZE)
            for verb in ("received", "sent", "read", "written")
        ),
        Column("clock_offset_seconds", "Clock ahead (ms)", lambda seconds: f"{seconds * 1000:z.1f}"),
    ]
    rows: list[Sequence[Cell]] = []
    for host, own in sampled.items():
        facts = run.monitoring.index.hosts.get(host)
        rates = [own[column] for column in _HOST_FIGURES if column.endswith("_per_second")]
        # A Slurm host's network is not measured, which is not the same as idle.
        totals = [each.integral() if each else None for each in rates]
        use = [_mean(own["cpu_percent"]), max(own["memory_bytes"].values, default=None), *totals]
        cores, offset = (facts.cores, facts.clock_offset_seconds) if facts else (None, None)
        rows.append([host, cores, *use, offset])
    section.tables.append(PageTable("resources", "By host", columns, rows))
    return section


def gpus(run: DetailedRun) -> Section:
    section, sampled = Section("GPUs"), run.monitoring.gpus
    for column, (name, title, units) in _GPU_FIGURES.items():
        traces = [Trace(host, f"{host} GPU {gpu}", each[column]) for (host, gpu), each in sampled.items()]
        section.figures += trace_figure(run, name, title, Axis(title, units, from_zero=True), traces)
    columns = [
        Column("host", "Host"),
        Column("gpu", "GPU"),
        Column("monitored_seconds", "Monitored", duration),
        Column("idle_seconds", "Idle", duration),
        Column("idle_percent", "Idle (%)"),
        Column("mean_use_percent", "Mean use (%)"),
        Column("peak_memory_bytes", "Peak memory", _SIZE),
    ]
    rows: list[Sequence[Cell]] = []
    for (host, gpu), own in sampled.items():
        idle, whole = idle_seconds(own["use_percent"])
        times = [whole, idle, 100 * idle / whole] if whole else [None] * 3
        rows.append(
            [host, gpu, *times, _mean(own["use_percent"]), max(own["memory_bytes"].values, default=None)]
        )
    note = f"A GPU is idle while its use is under {IDLE_BELOW_PERCENT}%."
    section.tables.append(PageTable("gpus", "Idle time", columns, rows, note))
    return section


def energy(run: DetailedRun) -> Section:
    meters = meters_of(run)
    traces = [Trace(each.host, f"{each.host} {each.name}", each.power) for each in meters]
    figures = trace_figure(run, "power", "Power", Axis("Power", ((1, "W"),), from_zero=True), traces)
    columns = [
        Column("host", "Host"),
        Column("meter", "Meter"),
        Column("metered_seconds", "Metered", duration),
        Column("watt_hours", "Energy (Wh)"),
    ]
    rows = [(each.host, each.name, sum(each.power.weights()), each.watt_hours) for each in meters]
    note = "A host counts once: by one of Kwollect's meters, or else by its GPUs alone."
    return Section("Energy", [*figures], [PageTable("energy", "By meter", columns, rows, note)])


def workers(run: DetailedRun) -> Section:
    section = Section("Workers")
    if not (run.manifest.simulation and (pool := run.manifest.simulation.workers)):
        return section
    columns = [
        Column("worker", "Worker"),
        Column("host", "Host"),
        Column("gpu", "GPU"),
        Column("messages", "Messages"),
        Column("busy_seconds", "Busy", duration),
        Column("seconds", "Of", duration),
        Column("busy_percent", "Busy (%)"),
    ]
    bars, rows = [], []
    for each in pool:
        share = 100 * each.busy_seconds / each.seconds if each.seconds else 0
        label = f"worker {each.worker}" + (f", GPU {each.gpu}" if each.gpu else "")
        bars.append(Bar(label, share, f"{share:.0f}%", BLUE))
        rows.append((each.worker, each.host, each.gpu, each.messages, each.busy_seconds, each.seconds, share))
    svg = bar_chart(bars, Axis("Time spent on clients' messages", _PERCENT, from_zero=True, at_least=100))
    section.figures.append(Figure("workers", "Busy share of each worker", svg))
    section.tables.append(PageTable("workers", "By worker", columns, rows))
    return section


def idle_seconds(use: Series) -> tuple[float, float]:
    """Return the idle seconds, and the monitored ones."""
    weights = use.weights()
    return sum(compress(weights, (percent < IDLE_BELOW_PERCENT for percent in use.values))), sum(weights)


def _mean(series: Series) -> float | None:
    return sum(series.values) / len(series) if series else None


@dataclass(frozen=True)
class Meter:
    host: str
    name: str
    power: Series

    @property
    def watt_hours(self) -> float:
        return self.power.integral() / 3600


def meters_of(run: DetailedRun) -> list[Meter]:
    """Choose for each host one of Kwollect's metrics, which covers the GPUs too, or else each GPU's."""
    offered: dict[str, dict[str, list[Meter]]] = {}
    for (host, metric, labels), series in run.monitoring.kwollect.items():
        if metric.endswith("_watt") and len(series) > 1:
            name = metric if labels in ("", "{}") else f"{metric} {labels}"
            offered.setdefault(host, {}).setdefault(metric, []).append(Meter(host, name, series))
    # The series of one metric, such as one for each power supply, add up.
    meters = [meter for metrics in offered.values() for meter in min(metrics.items(), key=_rank)[1]]
    # Local hosts all see this machine's GPUs.
    local = {host.name for host in run.manifest.hosts if host.provider == "local"}
    gpus: dict[tuple[str | None, str], Meter] = {}
    for (host, gpu), columns in run.monitoring.gpus.items():
        if host not in offered and len(power := columns["power_watts"]) > 1:
            gpus.setdefault((None if host in local else host, gpu), Meter(host, f"GPU {gpu}", power))
    return [*meters, *gpus.values()]


def _rank(offer: tuple[str, list[Meter]]) -> tuple[int, float]:
    metric, meters = offer
    place = _NODE_METERS.index(metric) if metric in _NODE_METERS else len(_NODE_METERS)
    return place, -sum(meter.watt_hours for meter in meters)
